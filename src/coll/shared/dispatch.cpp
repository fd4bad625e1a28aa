#include "coll/shared/dispatch.hpp"

#include <numeric>

#include "coll/algorithms.hpp"
#include "coll/execution.hpp"
#include "coll/nodes.hpp"
#include "coll/selection.hpp"
#include "coll/shared/segment_algorithms.hpp"

namespace weft::coll {
namespace {

[[gnu::noinline]] void set_up_segment(CollectiveTeam& team, ActiveCall& active) {
  if (!may_have_segments(team.endpoint)) return;
  CollectiveTeam* here = team.is_on_one_node() ? &team : team.nodes() ? &team.nodes()->here() : nullptr;
  if (!here || here->size() < 2 || here->size() > Segment::most_ranks) return;
  Execution(team, active).run_to_end([&](Context context) {
    return Segment::set_up(context.among(*here), team, /*is_polled=*/false);
  });
}

// The situation of the segment's ranks, as if they were the whole team.
Situation on_node(const Segment& segment, Size bytes = 0) {
  return {segment.policy, segment.size, 1, bytes, segment.is_oversubscribed(), segment.buffer_capacity};
}

// Setting up a segment takes as long as some hundred small collectives, so only a team that is in use gets
// one. A team that got none tries again after 16 times as many calls, since memory may be free by then.
bool is_time_for_segment(CollectiveTeam& team) {
  Size calls = team.count_call_without_segment();
  const Size first = team.endpoint.node_policy.coll_calls_before_segment;
  while (calls > first && calls % 16 == 0) calls /= 16;
  return calls == first;
}

template <Kind kind>
[[gnu::always_inline]] inline Algorithm begin_shared(CollectiveTeam& team, ActiveCall& active,
                                                     Size bytes = 0) {
  if (!team.segment() && is_time_for_segment(team)) set_up_segment(team, active);
  Segment* segment = team.segment();
  if (!segment || (!team.endpoint.settings.coll_algorithms.empty() &&
                   is_forced(team, kind == Kind::exscan ? Kind::scan : kind)))
    return Algorithm::none;
  segment->begin(active);
  if (segment->size == team.size()) return choose_shared<kind>(on_node(*segment, bytes));
  return choose_shared<kind>({segment->policy, team.size(), team.nodes()->count(), bytes});
}

// For a call that only moves data: the team's segment or null, and the largest block that goes through it.
template <Kind kind>
[[gnu::always_inline]] inline std::pair<Segment*, Size> begin_movement(CollectiveTeam& team,
                                                                       ActiveCall& active) {
  if (begin_shared<kind>(team, active) == Algorithm::none) return {};
  return {team.segment(), largest_shared_block<kind>(on_node(*team.segment()))};
}

// The stage between nodes of a `shared_leader` algorithm, which sends messages.
void run_among_leaders(CollectiveTeam& team, ActiveCall& active, FunctionRef<Steps(Context)> make) {
  CollectiveTeam* leaders = team.nodes() ? team.nodes()->leaders() : nullptr;
  if (leaders)
    Execution(team, active).run_to_end([&](Context context) { return make(context.among(*leaders)); });
}

void reduce_on_node(Algorithm algorithm, Segment& segment, const Buffer& input, const Buffer& result,
                    const Operation& op, int root) {
  if (algorithm == Algorithm::shared_flat) return segment_reduce_flat(segment, input, result, op, root);
  if (algorithm == Algorithm::shared_sliced) return segment_reduce_sliced(segment, input, result, op, root);
  if (algorithm == Algorithm::shared_tree) return segment_reduce_by_tree(segment, input, result, op, root);
  segment_reduce_by_sliced_tree(segment, input, result, op, root);
}

// One stage of a broadcast, in which `root` sends `bytes`. Returns how many bytes this rank has then. Only
// between two ranks is there a size above which the data goes as a message.
Size broadcast_on_node(CollectiveTeam& team, Segment& segment, const Buffer& data, Size bytes, int root) {
  const Size largest = largest_shared_block<Kind::broadcast>(on_node(segment));
  bytes = segment_broadcast(segment, data, bytes, root, largest);
  if (bytes > largest)
    Execution(team, segment.active()).run_to_end([&](Context context) {
      const Context here = context.among(team.nodes() ? team.nodes()->here() : team);
      return here.rank == root ? send_one(here, 1 - root, here.prefix(data, bytes))
                               : receive_one(here, root, data);
    });
  return std::min(bytes, data.size());
}

// The root copies a small block of its own while the others publish, and a large one while they send.
void gather_on_node(CollectiveTeam& team, Segment& segment, Buffer own, const Blocks& blocks, int root,
                    Size largest) {
  const bool is_root = segment.rank == root;
  if (is_root && own.type && own.size() <= segment.buffer_capacity)
    segment.copy_own(std::exchange(own, in_place), blocks[root]);
  const auto is_large = [&](int from, const Buffer&) { return segment.total_of(from) > largest; };
  publish_gather(segment, own, largest, root);
  if (read_gather(segment, own, blocks, largest, root))
    Execution(team, segment.active()).run_to_end([&](Context context) {
      return is_root ? receive_blocks(context, blocks, root, own, is_large) : send_one(context, root, own);
    });
  else if (is_root && own.type)
    segment.copy_own(own, blocks[root]);
}

// Moves what is left of a scatter when the blocks up to `done_up_to` bytes have gone through the segment.
void end_scatter(CollectiveTeam& team, Segment& segment, const Blocks& blocks, const HeldBuffer& own,
                 int root, bool has_messages, Size done_up_to) {
  if (has_messages)
    Execution(team, segment.active()).run_to_end([&](Context context) {
      return segment.rank == root ? send_blocks(context, blocks, root, own, done_up_to)
                                  : receive_one(context, root, own);
    });
  else if (segment.rank == root && !own.is_in_place())
    segment.copy_own(blocks[root], own);
}

}  // namespace

bool run_shared(CollectiveTeam& team, ActiveCall& active, const Barrier&) {
  const Algorithm algorithm = begin_shared<Kind::barrier>(team, active);
  if (algorithm == Algorithm::none) return false;
  Segment& segment = *team.segment();
  if (team.size() == 2) {
    segment.publish_exchange(0);
    segment.await_exchange(0);
    return true;
  }
  if (algorithm == Algorithm::shared_flat) {
    segment.arrive();
    segment.await_all();
    return true;
  }
  segment_fan_in(segment);
  run_among_leaders(team, active, [](Context leaders) { return synchronize(leaders); });
  segment_fan_out(segment);
  return true;
}

bool run_shared(CollectiveTeam& team, ActiveCall& active, const Broadcast& call) {
  const Algorithm algorithm = begin_shared<Kind::broadcast>(team, active);
  if (algorithm == Algorithm::none) return false;
  Segment& segment = *team.segment();
  Size bytes = call.data.size();
  if (algorithm == Algorithm::shared_flat && segment.size > 2 && !segment.tree()) {
    if (segment.rank == call.root && prefers_message(segment.policy, call.data)) bytes = by_message;
    return segment_broadcast(segment, call.data, bytes, call.root, by_message - 1) != by_message;
  }
  if (algorithm == Algorithm::shared_flat) {
    broadcast_on_node(team, segment, call.data, bytes, call.root);
    return true;
  }
  const Nodes& nodes = *team.nodes();
  const int root_here = nodes.rank_here(call.root).value_or(0);
  if (root_here != 0) bytes = broadcast_on_node(team, segment, call.data, bytes, root_here);
  run_among_leaders(team, active, [&](Context leaders) {
    return broadcast_up_to(leaders, call.data, nodes.leader_of(call.root), bytes, &bytes);
  });
  if (segment.rank == 0 && bytes != call.data.size())
    on_other_block_size({team, team, call.root}, active, bytes, call.data.size());
  if (root_here == 0) broadcast_on_node(team, segment, call.data, bytes, 0);
  return true;
}

bool run_shared(CollectiveTeam& team, ActiveCall& active, const Gather& call) {
  const auto [segment, largest] = begin_movement<Kind::gather>(team, active);
  if (segment) gather_on_node(team, *segment, call.send, Blocks::uniform(call.receive), call.root, largest);
  return segment != nullptr;
}

bool run_shared(CollectiveTeam& team, ActiveCall& active, const Gatherv& call) {
  const auto [segment, largest] = begin_movement<Kind::gatherv>(team, active);
  if (segment) gather_on_node(team, *segment, call.send, call.receive, call.root, largest);
  return segment != nullptr;
}

bool run_shared(CollectiveTeam& team, ActiveCall& active, const Scatter& call) {
  const auto [segment, largest] = begin_movement<Kind::scatter>(team, active);
  if (!segment) return false;
  const bool is_done = segment_scatter(*segment, call.send, call.receive, largest, call.root);
  end_scatter(team, *segment, Blocks::uniform(call.send), call.receive, call.root, !is_done, all_blocks);
  return true;
}

bool run_shared(CollectiveTeam& team, ActiveCall& active, const Scatterv& call) {
  const auto [segment, largest] = begin_movement<Kind::scatterv>(team, active);
  if (!segment) return false;
  const bool has_large = publish_scatter(*segment, call.send, largest, call.root) ||
                         read_scatter(*segment, call.receive, largest, call.root);
  end_scatter(team, *segment, call.send, call.receive, call.root, has_large, largest);
  return true;
}

bool run_shared(CollectiveTeam& team, ActiveCall& active, const Allgather& call) {
  const auto [segment, largest] = begin_movement<Kind::allgather>(team, active);
  return segment && segment_allgather(*segment, own_block(call, team.rank), blocks_of(call.receive), largest);
}

bool run_shared(CollectiveTeam& team, ActiveCall& active, const Allgatherv& call) {
  const auto [segment, largest] = begin_movement<Kind::allgatherv>(team, active);
  if (!segment) return false;
  int first_with_data = 0;
  while (first_with_data < segment->size && call.receive[first_with_data].size() == 0) ++first_with_data;
  return first_with_data < segment->size &&
         segment_allgather(*segment, own_block(call, team.rank), call.receive, largest);
}

bool run_shared(CollectiveTeam& team, ActiveCall& active, const Alltoall& call) {
  const auto [segment, largest] = begin_movement<Kind::alltoall>(team, active);
  const Buffer& send = call.send.is_in_place() ? call.receive : call.send;
  return segment && publish_alltoall(*segment, send, call.receive, largest) &&
         read_alltoall(*segment, call.receive, largest);
}

// The receives for large blocks start before the segment is read. One is cancelled if its block turns up
// there.
bool run_shared(CollectiveTeam& team, ActiveCall& active, const Alltoallv& call) {
  const std::pair<Segment*, Size> chosen = begin_movement<Kind::alltoallv>(team, active);
  if (!chosen.first) return false;
  Segment& segment = *chosen.first;
  const Size largest = chosen.second;
  const Blocks& send = call.send.is_in_place() ? call.receive : call.send;
  if (!publish_small_blocks(segment, send, call.receive, largest)) {
    segment.copy_own(send[segment.rank], call.receive[segment.rank]);
    collect_small_blocks(segment, send, call.receive, largest, [](int) {});
    return true;
  }
  std::array<bool, Segment::most_ranks> has_arrived;
  std::fill_n(has_arrived.begin(), segment.size, false);
  Execution messages(team, active);
  messages.start([&](Context context) {
    return exchange_blocks(context, call.send, call.receive, largest, has_arrived.data());
  });
  collect_small_blocks(segment, send, call.receive, largest, [&](int from) {
    has_arrived[from] = true;
    messages.cancel_receive_from(from);
  });
  messages.wait();
  return true;
}

bool run_shared(CollectiveTeam& team, ActiveCall& active, const Reduce& call) {
  const Algorithm algorithm = begin_shared<Kind::reduce>(team, active, call.receive.size());
  if (algorithm == Algorithm::none || !has_common_layout(call.receive)) return false;
  reduce_on_node(algorithm, *team.segment(), input_of(call), call.receive, *call.op, call.root);
  return true;
}

bool run_shared(CollectiveTeam& team, ActiveCall& active, const Allreduce& call) {
  const Buffer& result = call.receive;
  const Algorithm algorithm = begin_shared<Kind::allreduce>(team, active, result.size());
  if (algorithm == Algorithm::none || !has_common_layout(result)) return false;
  Segment& segment = *team.segment();
  if (algorithm != Algorithm::shared_leader) {
    reduce_on_node(algorithm, segment, input_of(call), result, *call.op, all_ranks);
    return true;
  }
  if (!team.has_stages(!call.op->is_commutative())) return false;
  reduce_on_node(choose_shared<Kind::reduce>(on_node(segment, result.size())), segment, input_of(call),
                 result, *call.op, 0);
  run_among_leaders(team, active,
                    [&](Context leaders) { return allreduce(leaders, result, result, *call.op); });
  segment_fan_out(segment, result);
  return true;
}

bool run_shared(CollectiveTeam& team, ActiveCall& active, const ReduceScatter& call) {
  Slices input = slices_like(input_of(call), team.size());
  if (!call.counts.empty()) input.whole.count = std::reduce(call.counts.begin(), call.counts.end());
  const Size bytes = input.whole.count * input.whole.type->extent();
  const Algorithm algorithm = begin_shared<Kind::reduce_scatter>(team, active, bytes);
  if (algorithm == Algorithm::none || !has_common_layout(input.whole)) return false;
  std::vector<Size> firsts(call.counts.empty() ? 0 : team.size() + 1);
  if (!firsts.empty()) {
    std::partial_sum(call.counts.begin(), call.counts.end(), firsts.begin() + 1);
    input.firsts = firsts.data();
  }
  if (algorithm == Algorithm::shared_flat) {
    publish_vector(*team.segment(), input.whole);
    read_reduce_scatter(*team.segment(), input, call.receive, *call.op);
  } else {
    segment_reduce_scatter_in_rounds(*team.segment(), input, call.receive, *call.op, call.send.is_in_place());
  }
  return true;
}

bool run_shared(CollectiveTeam& team, ActiveCall& active, const Scan& call) {
  const Size bytes = call.receive.size();
  const Algorithm algorithm = call.is_exclusive ? begin_shared<Kind::exscan>(team, active, bytes)
                                                : begin_shared<Kind::scan>(team, active, bytes);
  if (algorithm == Algorithm::none || !has_common_layout(call.receive)) return false;
  if (algorithm == Algorithm::shared_flat) publish_vector(*team.segment(), input_of(call));
  const auto scan = algorithm == Algorithm::shared_flat ? read_scan : segment_scan_pipelined;
  scan(*team.segment(), input_of(call), call.receive, *call.op, call.is_exclusive);
  return true;
}

bool run_shared(CollectiveTeam&, ActiveCall&, const NeighborExchange&) { return false; }

}  // namespace weft::coll
