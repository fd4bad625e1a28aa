// One rank's view of a collective under way: what algorithms are written against, and what other layers
// build their own nonblocking operations with.
//
//   Steps agree(Context context, int* flag) {          // parameters by value: they live in the frame
//     const Allreduce most{in_place, {flag, 1, &type}, OpId::max};
//     co_await steps(context, most);
//     context.include(start_something_else());
//     co_await context.finish();
//   }
//   RequestPtr request = start_composite(team, [&](Context context) { return agree(context, &flag); });
//
// All messages of one operation have one tag, so two ranks must send and receive in the same order.
#pragma once

#include "base/function_ref.hpp"
#include "coll/collectives.hpp"
#include "coll/steps.hpp"
#include "p2p/transfer.hpp"

namespace weft::coll {

class Execution;

class Context {
 public:
  Context(Execution& execution, CollectiveTeam& on)
      : team(on), rank(on.rank), size(on.size()), execution_(execution) {}

  // The same operation, among some of its ranks.
  Context among(CollectiveTeam& others) const { return {execution_, others}; }

  // For a rank that sends to many or receives from many at once, which then do the copying.
  Context as_hub() const {
    Context hub = *this;
    hub.is_hub_ = true;
    return hub;
  }

  // For a rank that sends and receives `bytes` in all, as the others do.
  Context moving(Size bytes) const;
  // True if that is more than the caches can hold.
  bool is_cold() const { return is_cold_; }

  // These only start a transfer. A receive fails unless it gets exactly as many bytes as it asks for.
  void send(int to, const Buffer& data) const;
  void receive(int from, const Buffer& into) const;
  // Counts any other request, which may be null, among the transfers.
  void include(RequestPtr request) const;

  struct [[nodiscard]] Pause {
    Execution& execution;
    int most_pending;

    bool await_ready() const;
    static void await_suspend(std::coroutine_handle<>) {}
    static void await_resume() {}
  };
  // Awaits all transfers. If one fails, the operation ends here with its error.
  Pause finish() const { return {execution_, 0}; }
  // Awaits room for more, so that a rank has a bounded number of transfers under way.
  Pause make_room() const { return {execution_, most_transfers}; }
  // The usual steps: start one transfer or two, and finish.
  Pause put(int to, const Buffer& data) const;
  Pause get(int from, const Buffer& into) const;
  Pause exchange(int to, const Buffer& data, int from, const Buffer& into) const;

  // Checked like a transfer from `giver`. The buffers may be one and the same.
  void copy(const Buffer& from, const Buffer& to, int giver) const;
  void copy(const Buffer& from, const Buffer& to) const { copy(from, to, rank); }
  // The same in pieces, between which this rank answers those that wait for it.
  void copy_meanwhile(const Buffer& from, const Buffer& to) const;

  // Memory that lasts until the operation ends, laid out like `count` elements of `type`.
  Buffer scratch(Size count, const Datatype& type = Datatype::byte()) const;
  template <class T>
  T* table(Size count) const {
    return static_cast<T*>(scratch(count * Size{sizeof(T)}).base);
  }

  // Of the request that stands for the operation.
  Status& status() const;
  Pool& pool() const;

  // The rank `distance` places on, round the ring; |distance| <= size.
  int after(Size distance) const { return static_cast<int>((rank + distance + size) % size); }

  CollectiveTeam& team;
  const int rank;
  const int size;

 private:
  static constexpr int most_transfers = 32;

  Execution& execution_;
  bool is_hub_ = false;
  bool is_cold_ = false;
};

// A collective as a part of a larger operation. `call` must outlive the steps.
template <class Collective>
Steps steps(Context context, const Collective& call);

// Each counts as one collective call on the team. `make` is called at once and is no coroutine itself.
RequestPtr start_composite(CollectiveTeam& team, FunctionRef<Steps(Context)> make);
void run_composite(CollectiveTeam& team, FunctionRef<Steps(Context)> make);

}  // namespace weft::coll
