// What the ranks of a file share: the shared file pointer, and the locks of atomic mode. Rank 0 keeps both
// and answers messages, so nothing depends on the file system's locks and no hidden file is left behind. Its
// service thread answers while the program computes. On one node the pointer is in shared memory instead, so
// that only atomic mode needs the thread.
#pragma once

#include <atomic>
#include <list>

#include "base/types.hpp"
#include "node/memory.hpp"
#include "os/mapping.hpp"
#include "p2p/endpoint.hpp"

namespace weft::io {

class Keeper final : Request::Listener {
 public:
  // Holds a range of the file against other holders, from any rank or thread, that conflict with it.
  class Lock : weft::Pinned {
   public:
    Lock(Keeper& keeper, Size first, Size end, bool is_exclusive);
    ~Lock() { keeper_.unlock(ticket_); }

   private:
    Keeper& keeper_;
    const int ticket_;
  };

  // `team` carries no other messages.
  explicit Keeper(Ref<Team> team);
  ~Keeper();

  // On rank 0, before any rank uses the pointer. Returns the block that holds it, or an empty one.
  SharedBlock publish_pointer(bool is_on_one_node);
  // On the other ranks, with that block.
  void find_pointer_in(const SharedBlock& block) { block_ = block; }

  // Gives the pointer's value before.
  Size advance_pointer(Size by);
  // On rank 0, while no rank uses it.
  std::atomic<Size>& pointer();
  // On rank 0, from now on, answers also while the program computes.
  void stay_available();

 private:
  struct Petition {
    enum class Kind : int { advance, lock_shared, lock_exclusive, unlock };
    Kind kind;
    int rank = 0;
    Size ticket = 0;  // the tag of the answer, and the name of a lock
    Size first = 0, end = 0;
  };
  struct Holder {
    Petition petition;
    bool is_granted = false;
  };

  int new_ticket();
  Size ask(Petition, int ticket);
  void unlock(int ticket) noexcept;

  void listen();
  void on_done(Request&) override;
  bool take_arrival();
  void serve(const Petition&);
  void grant_locks();
  void answer(const Petition&, Size value);

  const Ref<Team> team_;
  int last_ticket_ = 0;
  bool uses_service_thread_ = false;

  SharedBlock block_;
  os::Mapping mapping_;  // of `block_`, made on first use
  std::atomic<Size> private_pointer_ = 0;
  std::list<Holder> locks_;  // in the order asked for
  Petition arriving_{};
  RequestPtr arrival_;
};

}  // namespace weft::io
