// The shared file pointer, and the byte-range locks of atomic mode. Rank 0 holds both and serves the other
// ranks' commands, so neither needs file locks or a hidden file. Its progress thread replies while the
// program computes. On one node the pointer is in shared memory instead, and only atomic mode needs the
// thread.
#pragma once

#include <climits>
#include <list>

#include "node/memory.hpp"
#include "p2p/endpoint.hpp"

namespace weft::io {

class SharedPointerServer final : Request::Listener {
 public:
  // Locks the offsets from `first` to `end` against conflicting locks of any rank or thread.
  class Lock : weft::NonMovable {
   public:
    Lock(SharedPointerServer& server, Size first, Size end, bool is_exclusive);
    ~Lock() { server_.unlock(reply_tag_); }

   private:
    SharedPointerServer& server_;
    const int reply_tag_;
  };

  // `team` carries no other messages.
  explicit SharedPointerServer(Ref<Team> team);
  ~SharedPointerServer();

  // On rank 0, before any rank uses the pointer. Returns the block that holds it, or an empty one.
  SharedBlock publish_pointer(bool is_on_one_node);
  // On the other ranks, with that block.
  void find_pointer_in(const SharedBlock& block) { block_ = block; }

  // Returns the pointer's previous value.
  Size advance_pointer(Size by);
  // For rank 0 to read or set the pointer while no other rank uses it.
  std::atomic<Size>& pointer();
  // Makes rank 0 reply also while its program is outside MPI. Does nothing on other ranks.
  void serve_in_background();

 private:
  struct Command {
    enum class Kind : int { advance, lock_shared, lock_exclusive, unlock };
    Kind kind;
    int rank = 0;
    Size reply_tag = 0;       // also identifies a lock
    Size first = 0, end = 0;  // a lock's offsets; for `advance`, `end` is the amount
  };
  struct QueuedLock {
    Command command;
    bool is_granted = false;
  };

  int new_reply_tag() { return last_reply_tag_ = last_reply_tag_ % (INT_MAX - 1) + 1; }
  Size call_server(Command, int reply_tag);
  void unlock(int reply_tag) noexcept;

  void post_receive();
  void on_done(Request&) override;
  bool serve_incoming();
  void execute(const Command&);
  void grant_locks();
  void reply(const Command&, Size value);

  const Ref<Team> team_;
  int last_reply_tag_ = 0;
  std::optional<ProgressThread::Server> server_;

  SharedBlock block_;
  os::Mapping mapping_;  // of `block_`, made on first use
  std::atomic<Size> private_pointer_ = 0;
  std::list<QueuedLock> locks_;  // in order of arrival
  Command incoming_{};
  RequestPtr receive_;
};

}  // namespace weft::io
