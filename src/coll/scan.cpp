// MPI_Scan and MPI_Exscan by messages.
#include "coll/algorithms.hpp"
#include "coll/selection.hpp"
#include "p2p/endpoint.hpp"

namespace weft::coll {
namespace {

int rank_or_none(const Context& context, Size rank) {
  return rank >= 0 && rank < context.size ? static_cast<int>(rank) : no_process;
}

// Hillis and Steele. A rank's partial result covers the ranks up to itself, twice as many in each round.
// The exclusive scan is made of the same incoming values, without the rank's own.
Steps scan_by_doubling(Context context, const Scan& call) {
  const Buffer input = input_of(call);
  const Buffer result = call.receive;
  const Buffer incoming = context.scratch(input.count, *input.type);
  const Buffer kept = call.is_exclusive ? context.scratch(input.count, *input.type) : result;
  Buffer partial = input;
  for (Size distance = 1; distance < context.size; distance *= 2) {
    const int from = rank_or_none(context, context.rank - distance);
    co_await context.exchange(rank_or_none(context, context.rank + distance), partial, from, incoming);
    if (from == no_process) continue;
    if (!call.is_exclusive || context.rank + 2 * distance < context.size) {
      context.combine(*call.op, partial, incoming, false, kept);
      partial = kept;
    }
    if (call.is_exclusive && distance == 1) context.copy(incoming, result);
    if (call.is_exclusive && distance > 1) context.combine(*call.op, result, incoming, false, result);
  }
  if (!call.is_exclusive) context.copy(partial, result);
}

// Fragments flow from rank to rank, so each rank sends the vector once and all work at the same time.
Steps scan_by_pipeline(Context context, const Scan& call) {
  const Size fragment_bytes =
      context.team.is_on_one_node() ? context.team.endpoint.node_policy.coll_scan_fragment : 64 * KiB;
  const Buffer input = input_of(call);
  const Size fragment = std::max<Size>(1, fragment_bytes / input.type->size());
  const int from = rank_or_none(context, context.rank - 1);
  const int to = rank_or_none(context, context.rank + 1);
  const bool is_in_place = input.base == call.receive.base;
  const bool forwards_own = call.is_exclusive && from != no_process && to != no_process;
  const Buffer spare = context.scratch(is_in_place ? fragment : 0, *input.type);
  const Buffer exclusive_outgoing = context.scratch(forwards_own ? fragment : 0, *input.type);
  for (Size first = 0; first < input.count; first += fragment) {
    const Size count = std::min(fragment, input.count - first);
    const Buffer own = input.elements(first, count);
    const Buffer result = call.receive.elements(first, count);
    if (from == no_process) {
      context.send(to, own);
      if (!call.is_exclusive) context.copy(own, result);
      co_await context.finish();
      continue;
    }
    const Buffer incoming = is_in_place ? spare.elements(0, count) : result;
    const Buffer outgoing = forwards_own ? exclusive_outgoing.elements(0, count) : result;
    co_await context.get(from, incoming);  // also awaits the previous send
    if (forwards_own || !call.is_exclusive) context.combine(*call.op, own, incoming, false, outgoing);
    context.send(to, outgoing);
    if (call.is_exclusive) context.copy(incoming, result);
  }
  co_await context.finish();
}

}  // namespace

Steps within(Context context, const Scan& call) {
  if (call.receive.size() == 0) return {};
  if (choose(context.team, Kind::scan, call.receive.size()) == Algorithm::pipeline)
    return scan_by_pipeline(context, call);
  return scan_by_doubling(context, call);
}

}  // namespace weft::coll
