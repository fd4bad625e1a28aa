// One rank's view of a collective under way: what algorithms are written against, and what other layers
// build their own nonblocking operations with.
//
//   Steps agree(Context context, int* flag) {          // parameters by value: they live in the frame
//     const Allreduce most{in_place, {flag, 1, &type}, OpId::max};
//     co_await steps(context, most);
//     context.include(start_something_else());
//     co_await context.finish();
//   }
//   run_composite(team, [&](Context context) { return agree(context, &flag); });
//
// All messages of one operation have one tag, so two ranks must send and receive in the same order.
#pragma once

#include <cstdint>

#include "base/function_ref.hpp"
#include "coll/collectives.hpp"
#include "coll/steps.hpp"
#include "p2p/endpoint.hpp"
#include "p2p/transfer.hpp"

namespace weft::coll {

class Context;
class Execution;

// What Context::receive_up_to received.
struct Arrival {
  Size bytes = 0;
  bool is_size_header = false;
  bool is_fall_back = false;
};

// Completes an allgather or all-to-all in which the ranks' sizes differ. `call` is its struct of arguments.
using Fallback = Steps (*)(Context context, const void* call);

class Context {
 public:
  Context(Execution& execution, CollectiveTeam& on)
      : team(on), rank(on.rank), size(on.size()), execution_(execution) {}

  // The same operation, on a team of some of its ranks.
  Context among(CollectiveTeam& others) const { return {execution_, others}; }

  // For a rank that sends to many peers or receives from many at once. The peers then copy the large
  // messages.
  Context as_one_of_many() const {
    Context changed = *this;
    changed.is_one_of_many_ = true;
    return changed;
  }

  // For a call in which every rank receives about `bytes` in all.
  Context moving(Size bytes) const;
  // True if the amount given to `moving` is more than the caches can hold.
  bool overfills_cache() const { return overfills_cache_; }

  // These only start a transfer. A receive fails unless it gets exactly as many bytes as it asks for.
  void send(int to, const Buffer& data) const;
  void receive(int from, const Buffer& into) const;
  // Into a buffer of the user's. In a call that only moves data, a shorter block draws only a warning.
  void receive_block(int from, const Buffer& into) const;
  // For a message of any size that fits, or a size header. `arrival` is filled in when the receive is done.
  void receive_up_to(int from, const Buffer& into, Arrival& arrival) const;
  // A message that holds only `bytes`, and that the receiver can tell from data.
  void send_size_header(int to, Size bytes) const;
  // Adds any other request, which may be null, to the transfers that `finish` awaits.
  void include(RequestPtr request) const;
  // Ends the operation with `error` at its next pause. A Listener may call it.
  void interrupt(const Error& error) const;

  struct [[nodiscard]] Pause {
    Execution& execution;
    int most_pending;

    bool await_ready() const;
    static void await_suspend(std::coroutine_handle<>) {}
    static void await_resume() {}
  };
  // Awaits all transfers. If one fails, the operation ends here with its error.
  Pause finish() const { return {execution_, 0}; }
  // Awaits transfers until few enough are under way to start more.
  Pause await_window() const { return {execution_, most_transfers}; }
  // Shorthands: start one transfer or two, and finish.
  Pause put(int to, const Buffer& data) const;
  Pause get(int from, const Buffer& into) const;
  Pause get_block(int from, const Buffer& into) const {
    receive_block(from, into);
    return finish();
  }
  Pause exchange(int to, const Buffer& data, int from, const Buffer& into) const;

  template <class Awaited>
  struct [[nodiscard]] Until final : Condition {
    Until(const Context& in, const Awaited& awaited, bool polled)
        : context(in), condition(awaited), is_polled(polled) {}
    bool holds() const override {
      return condition.holds() || context.team.endpoint.failures.of(context.team, condition);
    }
    void describe(WaitRecord& record) const override { condition.describe(record); }

    bool await_ready() const { return condition.holds(); }
    void await_suspend(std::coroutine_handle<>) const { context.pause(*this, is_polled); }
    void await_resume() const {
      if (!context.team.endpoint.failures.is_intact(context.team)) context.throw_if_failed(condition);
    }

    const Context& context;
    const Awaited& condition;
    bool is_polled;
  };
  // These two await a condition while no transfer is under way. The first has it polled. The second costs a
  // poll nothing, and needs a call of `resume` when the condition has come to hold.
  template <class Awaited>
  Until<Awaited> poll_until(const Awaited& condition) const {
    return {*this, condition, true};
  }
  template <class Awaited>
  Until<Awaited> suspend_until(const Awaited& condition) const {
    return {*this, condition, false};
  }
  void resume() const;
  // Adds what the operation waits for.
  void describe(WaitRecord& record) const;

  // Applies the rule of receive_block to a block from `sender` that came another way.
  void check_block(int sender, Size bytes, Size capacity) const {
    if (bytes != capacity) [[unlikely]]
      report_block(sender, bytes, capacity);
  }
  // Checked like receive_block. The buffers may be one and the same.
  void copy(const Buffer& from, const Buffer& to) const;
  // Copies in pieces and polls between them, so that peers' transfers go on meanwhile.
  void copy_while_polling(const Buffer& from, const Buffer& to) const;

  // Memory that lasts until the operation ends, laid out like `count` elements of `type`.
  Buffer scratch(Size count, const Datatype& type = Datatype::byte()) const;
  template <class T>
  T* table(Size count) const {
    return static_cast<T*>(scratch(count * Size{sizeof(T)}).base);
  }

  // The first `bytes` packed bytes of `data`, which are copied to scratch memory unless they are one run.
  Buffer prefix(const Buffer& data, Size bytes) const;

  // out = own op other, or other op own. `out` may be either of them.
  void combine(const Operation& op, const Buffer& own, const Buffer& other, bool own_is_left,
               const Buffer& out) const {
    active().apply(op, own_is_left ? own : other, own_is_left ? other : own, out);
  }

  // Lets the algorithm assume that all ranks have the sizes of which `sizes` is a hash; see fallback.cpp.
  // Returns `is_exact`, which tells whether this rank sends as much as it expects of itself. If not, the
  // caller starts no algorithm.
  bool assume_equal_sizes(std::uint64_t sizes, bool is_exact, Fallback fallback, const void* call) const;
  // For a Fallback: discards what is left of the algorithm's messages, and sends each block straight.
  static Steps exchange_after_mismatch(Context context, const Blocks& send, const Blocks& receive);

  ActiveCall& active() const;
  // The status of the operation's request.
  Status& status() const;
  Pool& pool() const { return team.endpoint.pool; }

  // The rank `distance` ahead of this one, round the ring; |distance| <= size.
  int after(Size distance) const { return static_cast<int>((rank + distance + size) % size); }

  CollectiveTeam& team;
  const int rank;
  const int size;

 private:
  friend class Execution;
  static constexpr int most_transfers = 32;

  static Steps discard_messages(Context context, Size senders);
  void pause(const Condition& condition, bool is_polled) const;
  void throw_if_failed(const Condition& awaited) const;
  void send_flagged(int to, const Buffer& data, PackedSignature::Flag flag) const;
  void report_block(int sender, Size bytes, Size capacity) const;

  Execution& execution_;
  bool is_one_of_many_ = false;
  bool overfills_cache_ = false;
};

// A collective as a part of a larger operation. `call` must outlive the steps.
template <class Collective>
Steps steps(Context context, const Collective& call);

// Start or run an operation made of several collectives. It counts as one call on the team. `make` is called
// at once, and must not be a coroutine itself.
RequestPtr start_composite(CollectiveTeam& team, bool calls_user_code, FunctionRef<Steps(Context)> make);
void run_composite(CollectiveTeam& team, FunctionRef<Steps(Context)> make);

}  // namespace weft::coll
