// How an allgather or all-to-all by messages delivers blocks that are smaller than their receive buffers.
//
// The fast algorithms are chosen by size and forward runs of blocks, so they work only if all ranks have the
// same sizes. Each message therefore carries a digest of its sender's sizes. A rank "falls back" if it sends
// less than it expects of itself, receives another digest, or hears that another rank has fallen back:
//
// 1. It cancels its receives, and sends every rank an empty message with the `fall_back` flag.
// 2. It discards messages until that flag has come from every rank. None of the algorithm's is then left.
// 3. It sends each block straight to its rank, on another context.
//
// No rank can end the fast algorithm before it has heard from all, directly or through others, so either all
// ranks fall back or none does. Correct programs pay only for the digest.

#include "coll/algorithms.hpp"
#include "coll/execution.hpp"
#include "coll/nodes.hpp"
#include "p2p/endpoint.hpp"

namespace weft::coll {

bool Context::assume_equal_sizes(std::uint64_t sizes, bool is_exact, Fallback fallback,
                                 const void* call) const {
  active().packed =
      PackedSignature{active().packed}.with_digest(static_cast<std::uint32_t>(scramble(sizes) >> 48)).bits;
  execution_.fallback_ = fallback;
  execution_.fallback_call_ = call;
  execution_.must_fall_back_ = !is_exact;
  return is_exact;
}

// Step 2 on one team, where `senders` ranks have yet to be heard falling back.
Steps Context::discard_messages(Context context, Size senders) {
  for (Arrival arrival; senders > 0; senders -= arrival.is_fall_back ? 1 : 0) {
    context.execution_.start_receive(context, any_source, {}, Execution::Check::discarded, &arrival);
    co_await context.finish();
  }
}

Steps Context::exchange_after_mismatch(Context context, const Blocks& send, const Blocks& receive) {
  CollectiveTeam& team = context.team;
  const Nodes* nodes = team.nodes();
  CollectiveTeam* const stages[] = {&team, nodes ? &nodes->here() : nullptr,
                                    nodes ? nodes->leaders() : nullptr};
  // A sender may be waiting on any of the teams, so each has an execution of its own to discard messages.
  for (CollectiveTeam* stage : stages) {
    if (!stage) continue;
    const Context among = context.among(*stage);
    for (int distance = 1; distance < among.size; ++distance)
      among.send_flagged(among.after(distance), {}, PackedSignature::Flag::fall_back);
    const Size senders = among.size - 1 - std::ranges::count(context.execution_.fall_back_messages_, stage);
    std::unique_ptr<Execution> discarding(new (context.pool()) Execution(*stage, context.active()));
    discarding->start([&](Context own) { return discard_messages(own, senders); });
    context.include(std::move(discarding));
  }
  co_await context.finish();

  const Ref<CollectiveTeam> again = team.make_stage(team.group, Nodes::stage_of_fallback);
  co_await exchange_blocks(context.among(*again), send, receive, all_blocks);
}

}  // namespace weft::coll
