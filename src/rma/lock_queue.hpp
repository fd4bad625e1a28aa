// This rank's lock in a window whose locks are taken by messages. Requests are granted in order, except that
// readers are admitted together. MPI_Win_lock_all does not come here; see lock_arbiter.hpp.
#pragma once

#include <cassert>
#include <list>

#include "base/function_ref.hpp"
#include "p2p/peers.hpp"

namespace weft::rma {

class LockQueue {
 public:
  using Grant = FunctionRef<void(Peer&)>;

  void request(Peer& from, bool is_exclusive, Grant grant) {
    if (waiting_.empty() && try_take(is_exclusive)) return grant(from);
    waiting_.push_back({&from, is_exclusive});
  }

  void release(Grant grant) {
    assert(holders_ != 0);
    holders_ = holders_ == writer ? 0 : holders_ - 1;
    if (holders_ > 0 || waiting_.empty()) return;
    const Request first = waiting_.front();
    waiting_.pop_front();
    try_take(first.is_exclusive);
    grant(*first.peer);
    admit_readers(grant);
  }

  // If only readers hold the lock, lets those that wait behind a writer join them. A holder may be waiting
  // for one of them.
  void admit_readers(Grant grant) {
    if (holders_ <= 0) return;
    waiting_.remove_if([&](const Request& request) {
      if (!try_take(request.is_exclusive)) return false;
      grant(*request.peer);
      return true;
    });
  }

 private:
  struct Request {
    Peer* peer;
    bool is_exclusive;
  };
  static constexpr int writer = -1;

  bool try_take(bool is_exclusive) {
    if (is_exclusive ? holders_ != 0 : holders_ == writer) return false;
    holders_ = is_exclusive ? writer : holders_ + 1;
    return true;
  }

  int holders_ = 0;  // the number of readers, or `writer`
  std::list<Request> waiting_;
};

}  // namespace weft::rma
