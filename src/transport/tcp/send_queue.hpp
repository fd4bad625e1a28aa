// The sending half of a connection: all that the socket has not taken yet, in order.
//
// The program's threads and the connection thread both use it, so it has a lock. The program's threads write
// to the socket themselves; the connection thread writes only what they leave queued.
#pragma once

#include <mutex>
#include <vector>

#include "os/descriptor.hpp"
#include "transport/tcp/frame.hpp"
#include "transport/tcp/page_pipe.hpp"

namespace weft::tcp {

class SendQueue : NonMovable {
 public:
  enum class Put : std::uint8_t {
    refused,
    written,
    queued,
    unwatched,  // queued, and the caller must call ConnectionThread::watch
  };

  struct State {
    bool is_empty, has_space;
  };

  explicit SendQueue(PagePipe& pipe) : pipe_(pipe) {}

  // Control frames are never refused. With `may_wait`, a small message stays queued to share a system call,
  // until the next flush() or the connection thread's next service().
  Put put(const Frame& frame, Bytes payload, bool may_wait);
  // Queues a message for the next put or flush() to write. The connection thread is not told of it.
  void hold(const Frame& frame, Bytes payload);
  Put put_zero_copy(const Frame& frame, Bytes payload, Completion& done);
  // Completes the oldest zero-copy send that waits for an ack; the next flush() reports it.
  void on_ack();
  // True if the next put will not be refused.
  bool can_take();
  // Writes what the socket takes, and appends the zero-copy sends that have completed to `completed`.
  State flush(std::vector<Completion*>& completed);
  // True if the other host has acknowledged everything.
  bool is_delivered();
  // Drops all that is queued, and appends the unfinished zero-copy sends to `unsent`.
  void abandon(std::vector<Completion*>& unsent);
  // The errno that broke the connection, if a write met it first.
  int error();

  // The rest is for the connection thread.

  enum class Next : std::uint8_t { done, again, when_writable };
  struct Serviced {
    Next next;
    bool freed_space = false;
  };

  // After attach() or Put::unwatched, service() is called until it returns Next::done.
  void attach(os::Descriptor connection);
  Serviced service();
  // Breaks the connection if the other host has left what was sent unanswered for `limit`.
  void check_host(os::Nanoseconds limit);
  int socket() const { return socket_.get(); }

 private:
  struct ZeroCopySend {
    std::size_t preceding;  // how many queued bytes go between the previous zero-copy send and this one
    Bytes rest;
    Completion* done;
    bool needs_ack;
  };

  std::size_t queued() const { return bytes_.size() - written_; }
  bool is_empty() const { return queued() == 0 && zero_copy_sends_.empty(); }
  bool has_space() const;
  bool can_write() const { return socket_ && error_ == 0; }
  void append(Bytes bytes) { bytes_.insert(bytes_.end(), bytes.begin(), bytes.end()); }
  Put finish_put();
  void write_out();
  void drop_written();
  void write_zero_copy(ZeroCopySend& send);
  std::size_t write(std::size_t own, Bytes payload, int flags = 0);
  void note_error();
  void release_pipe();

  PagePipe& pipe_;
  std::mutex mutex_;
  os::Descriptor socket_;  // only the connection thread changes it
  std::vector<std::byte> bytes_;
  std::size_t written_ = 0;
  std::vector<ZeroCopySend> zero_copy_sends_;
  std::vector<Completion*> awaiting_ack_, completed_;
  int error_ = 0;
  int idle_services_ = 0;
  bool blocked_ = false;     // the last write was cut short
  bool flushed_ = false;     // by the program's threads, since the last service()
  bool is_watched_ = false;  // the connection thread will call service()
  bool suspect_ = false;     // the last check found the host silent
  bool abandoned_ = false;
  bool has_pipe_ = false;  // for the first zero-copy send
};

}  // namespace weft::tcp
