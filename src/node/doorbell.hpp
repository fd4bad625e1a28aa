// Wakes a sleeping rank of this node. The doorbell is a datagram socket and not a futex, so that a rank can
// sleep on it and on its network in one ppoll.
//
// A sender stores its message and then reads the receiver's `asleep` flag with no fence between, because a
// fence would halve the message rate. It can thus miss a flag that was raised within the same microsecond. To
// make up for that, the receiver's sleeps are short until the flag has been up for a millisecond.
//
// The socket's name is abstract, so it cannot be reached from another network namespace. A sender there wakes
// a futex instead. A relay thread of the receiver waits on that futex and writes to the socket. Only a rank
// that may be woken in this way starts the thread.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <atomic>
#include <memory>

#include "node/wakeup.hpp"
#include "os/descriptor.hpp"

namespace weft {

class Doorbell : NonMovable {
 public:
  enum Sleeper : std::uint32_t { nobody, program, progress_thread };

  // One for each rank, in shared memory; all zeros at first.
  struct alignas(cache_line) Record {
    std::atomic<Sleeper> asleep;
    std::atomic<std::uint32_t> relayed_wakeups;    // the futex
    std::atomic<std::uint64_t> network_namespace;  // 0 until the rank has started
    socklen_t address_size;
    sockaddr_un address;  // of the socket
  };

  Doorbell(std::span<Record> records, int own_index, const os::Scheduler& clock);
  ~Doorbell();

  // A quiet ring wakes the program, but not its progress thread.
  void ring_if_asleep(Record& sleeper, const bool& is_quiet = false) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (sleeper.asleep.load(std::memory_order_relaxed) != nobody) [[unlikely]]
      ring(sleeper, is_quiet);
  }
  Record& record(int index) { return records_[index]; }
  // True if a rank's flag is up. It is ordered after earlier stores as weakly as `ring_if_asleep` is.
  bool may_sleep(int index) const {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return records_[index].asleep.load(std::memory_order_relaxed) != nobody;
  }

  // Raises the `asleep` flag. The caller must look for work once more before it sleeps.
  void listen(Wakeup& wakeup);
  // Discards the datagrams that have arrived.
  void drain();
  // Ends the relay thread, if there is one. `listen` starts it again.
  void stop_relay();

 private:
  class Relay;

  void ring(Record& sleeper, bool is_quiet);
  // False if no socket can be had now.
  bool open_socket();
  bool needs_relay();
  // False if the thread cannot be started now.
  bool start_relay();

  const std::span<Record> records_;
  Record& own_;
  const os::Scheduler& clock_;
  os::Nanoseconds raised_at_ = 0;
  std::size_t known_reachable_ = 0;  // this many of the first records are in this rank's network namespace
  os::Descriptor socket_;
  std::unique_ptr<Relay> relay_;
};

}  // namespace weft
