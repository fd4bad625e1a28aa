// Runs nonblocking and persistent collectives in the shared segment.
//
// Each call takes one step, in the order in which the calls were started. If its data does not fit that step,
// it publishes only its signature and its size, and then sends messages. So the ranks stay in step whatever
// their sizes are, and a rank that reads the step finds a mismatch. Only a long allreduce of two ranks takes
// more steps, once the first has shown that their sizes agree.
#include <concepts>
#include <numeric>

#include "coll/algorithms.hpp"
#include "coll/selection.hpp"
#include "coll/shared/dispatch.hpp"
#include "coll/shared/pending_step.hpp"
#include "coll/shared/segment_algorithms.hpp"

namespace weft::coll {

// A call's place in CollectiveTeam::turns, which keeps the steps in order while one cannot be published yet.
class Turn final : public Hook<>, public Condition {
 public:
  explicit Turn(const Context& context) : context_(context), turns_(context.team.turns) {
    turns_.push_back(*this);
  }
  ~Turn() {
    const bool was_first = &turns_.front() == this;
    unlink();
    if (was_first && !turns_.empty()) turns_.front().context_.resume();
  }

  bool holds() const override { return &turns_.front() == this; }
  void describe(WaitRecord& record) const override {
    if (!holds()) turns_.front().context_.describe(record);
  }

 private:
  const Context& context_;
  List<Turn>& turns_;
};

namespace {

template <class Call, class... Listed>
concept OneOf = (std::same_as<Call, Listed> || ...);

// Without a segment, the ranks have not agreed yet on whether they are oversubscribed.
[[gnu::always_inline]] inline Situation situation_of(const CollectiveTeam& team, Size bytes = 0) {
  const Segment* segment = team.segment();
  if (!segment) return {team.endpoint.node_policy, team.size(), 1, bytes};
  return {segment->policy, team.size(), 1, bytes, segment->is_oversubscribed(), segment->buffer_capacity};
}

template <Kind kind, Algorithm algorithm = Algorithm::shared_flat>
[[gnu::always_inline]] inline bool is_chosen(const CollectiveTeam& team, Size bytes = 0) {
  return choose_shared<kind>(situation_of(team, bytes)) == algorithm &&
         (team.endpoint.settings.coll_algorithms.empty() ||
          !is_forced(team, kind == Kind::exscan ? Kind::scan : kind));
}

template <Kind kind>
[[gnu::always_inline]] inline bool is_flat(const CollectiveTeam& team, const Buffer& vector) {
  return has_common_layout(vector) && bytes_in_memory(vector) <= situation_of(team).buffer / 2 &&
         is_chosen<kind>(team, vector.size());
}

template <Kind kind>
Size largest_in_step(const CollectiveTeam& team) {
  const Situation situation = situation_of(team);
  return std::min(largest_shared_block<kind>(situation), situation.buffer);
}

// The step of one collective:
//   applies  is the same on all ranks. If it is false, the other two are not called.
//   publish  returns the ranks whose slots `read` needs, or nothing if all of the data is to go as messages.
//   read     returns what is left to do by messages. Those steps must not use the segment.
template <class Collective>
struct SharedStep {
  static bool applies(const CollectiveTeam&, const Collective&) { return false; }
  static std::optional<Writers> publish(const Context&, Segment&, const Collective&) { return std::nullopt; }
  static Steps read(const Context&, Segment&, const Collective&) { return {}; }
};

template <>
struct SharedStep<Barrier> {
  static bool applies(const CollectiveTeam& team, const Barrier&) { return is_chosen<Kind::barrier>(team); }
  static std::optional<Writers> publish(const Context&, Segment& segment, const Barrier&) {
    if (segment.can_exchange(0))
      segment.publish_exchange(0);
    else
      segment.arrive();
    return Writers{0, segment.size};
  }
  static Steps read(const Context&, Segment& segment, const Barrier&) {
    if (segment.can_exchange(0))
      segment.await_exchange(0);
    else
      segment.await_all();
    return {};
  }
};

template <>
struct SharedStep<Broadcast> {
  static bool applies(const CollectiveTeam& team, const Broadcast&) {
    return is_chosen<Kind::broadcast>(team);
  }
  static std::optional<Writers> publish(const Context& context, Segment& segment, const Broadcast& call) {
    const Size largest = largest_in_step<Kind::broadcast>(context.team);
    publish_broadcast(segment, call.data, call.data.size(), call.root, largest, 0);
    return Writers{call.root, call.root + 1};
  }
  static Steps read(const Context& context, Segment& segment, const Broadcast& call) {
    const Size largest = largest_in_step<Kind::broadcast>(context.team);
    const Size bytes = read_broadcast(segment, call.data, call.data.size(), call.root, largest, 0);
    return bytes > largest ? within(context, call) : Steps();
  }
};

template <OneOf<Gather, Gatherv> Call>
struct SharedStep<Call> {
  static constexpr Kind kind = std::same_as<Call, Gather> ? Kind::gather : Kind::gatherv;

  static bool applies(const CollectiveTeam& team, const Call&) { return is_chosen<kind>(team); }
  static std::optional<Writers> publish(const Context& context, Segment& segment, const Call& call) {
    publish_gather(segment, call.send, largest_in_step<kind>(context.team), call.root);
    return Writers{0, segment.rank == call.root ? segment.size : 0};
  }
  static Steps read(const Context& context, Segment& segment, const Call& call) {
    const Size largest = largest_in_step<kind>(context.team);
    decltype(auto) blocks = blocks_of(call.receive);
    const bool has_large = read_gather(segment, call.send, blocks, largest, call.root);
    if (segment.rank != call.root) return has_large ? send_one(context, call.root, call.send) : Steps();
    if (!has_large) {
      if (!call.send.is_in_place()) segment.copy_own(call.send, blocks[call.root]);
      return {};
    }
    bool* const is_large = context.table<bool>(segment.size);
    for (int from = 0; from < segment.size; ++from) is_large[from] = segment.total_of(from) > largest;
    return receive_large_blocks(context, call, is_large);
  }
  static Steps receive_large_blocks(Context context, const Call& call, const bool* is_large) {
    decltype(auto) blocks = blocks_of(call.receive);
    const auto is_sent = [is_large](int from, const Buffer&) { return is_large[from]; };
    co_await receive_blocks(context, blocks, call.root, call.send, is_sent);
  }
};

// A scatter goes as a list of blocks too, because that always takes one step.
template <OneOf<Scatter, Scatterv> Call>
struct SharedStep<Call> {
  static constexpr Kind kind = std::same_as<Call, Scatter> ? Kind::scatter : Kind::scatterv;

  static bool applies(const CollectiveTeam& team, const Call&) { return is_chosen<kind>(team); }
  static std::optional<Writers> publish(const Context& context, Segment& segment, const Call& call) {
    publish_scatter(segment, blocks_of(call.send), largest_in_step<Kind::scatterv>(context.team), call.root);
    return Writers{call.root, call.root + 1};
  }
  static Steps read(const Context& context, Segment& segment, const Call& call) {
    const Size largest = largest_in_step<Kind::scatterv>(context.team);
    if (segment.rank == call.root) return send_large_blocks(context, call, largest);
    const bool is_large = read_scatter(segment, call.receive, largest, call.root);
    return is_large ? receive_one(context, call.root, call.receive) : Steps();
  }
  static Steps send_large_blocks(Context context, const Call& call, Size largest) {
    decltype(auto) blocks = blocks_of(call.send);
    co_await send_blocks(context, blocks, call.root, call.receive, largest);
  }
};

template <OneOf<Allgather, Allgatherv> Call>
struct SharedStep<Call> {
  static constexpr Kind kind = std::same_as<Call, Allgather> ? Kind::allgather : Kind::allgatherv;

  static bool applies(const CollectiveTeam& team, const Call&) { return is_chosen<kind>(team); }
  static std::optional<Writers> publish(const Context& context, Segment& segment, const Call& call) {
    const bool fits = publish_allgather(segment, own_block(call, segment.rank), blocks_of(call.receive),
                                        largest_in_step<kind>(context.team), 0);
    return fits ? std::optional(Writers{0, segment.size}) : std::nullopt;
  }
  static Steps read(const Context& context, Segment& segment, const Call& call) {
    const Size largest = largest_in_step<kind>(context.team);
    const Size most = read_allgather(segment, blocks_of(call.receive), largest, 0);
    return most > largest ? within(context, call) : Steps();
  }
};

template <>
struct SharedStep<Alltoall> {
  static bool applies(const CollectiveTeam& team, const Alltoall&) { return is_chosen<Kind::alltoall>(team); }
  static std::optional<Writers> publish(const Context& context, Segment& segment, const Alltoall& call) {
    const bool fits = publish_alltoall(segment, call.send.is_in_place() ? call.receive : call.send,
                                       call.receive, largest_in_step<Kind::alltoall>(context.team));
    return fits ? std::optional(Writers{0, segment.size}) : std::nullopt;
  }
  static Steps read(const Context& context, Segment& segment, const Alltoall& call) {
    const bool is_done = read_alltoall(segment, call.receive, largest_in_step<Kind::alltoall>(context.team));
    return is_done ? Steps() : within(context, call);
  }
};

template <OneOf<Reduce, Allreduce> Call>
struct SharedStep<Call> {
  static constexpr Kind kind = std::same_as<Call, Reduce> ? Kind::reduce : Kind::allreduce;
  static int root_of(const Reduce& call) { return call.root; }
  static int root_of(const Allreduce&) { return all_ranks; }

  static bool applies(const CollectiveTeam& team, const Call& call) {
    return is_flat<kind>(team, call.receive);
  }
  static std::optional<Writers> publish(const Context&, Segment& segment, const Call& call) {
    const int root = root_of(call);
    publish_reduce(segment, input_of(call), root);
    return Writers{0, root == all_ranks || root == segment.rank ? segment.size : 0};
  }
  static Steps read(const Context&, Segment& segment, const Call& call) {
    read_reduce(segment, input_of(call), call.receive, *call.op, root_of(call));
    return {};
  }
};

template <>
struct SharedStep<ReduceScatter> {
  static Buffer whole_input(const ReduceScatter& call, int ranks) {
    return input_of(call).elements(0, call.counts.empty()
                                          ? call.receive.count * ranks
                                          : std::reduce(call.counts.begin(), call.counts.end()));
  }

  static bool applies(const CollectiveTeam& team, const ReduceScatter& call) {
    return is_flat<Kind::reduce_scatter>(team, whole_input(call, team.size()));
  }
  static std::optional<Writers> publish(const Context&, Segment& segment, const ReduceScatter& call) {
    publish_vector(segment, whole_input(call, segment.size));
    return Writers{0, segment.size};
  }
  static Steps read(const Context& context, Segment& segment, const ReduceScatter& call) {
    read_reduce_scatter(segment, input_of(context, call, segment.size), call.receive, *call.op);
    return {};
  }
};

template <>
struct SharedStep<Scan> {
  static bool applies(const CollectiveTeam& team, const Scan& call) {
    return call.is_exclusive ? is_flat<Kind::exscan>(team, call.receive)
                             : is_flat<Kind::scan>(team, call.receive);
  }
  static std::optional<Writers> publish(const Context&, Segment& segment, const Scan& call) {
    publish_vector(segment, input_of(call));
    return Writers{0, segment.rank};
  }
  static Steps read(const Context&, Segment& segment, const Scan& call) {
    read_scan(segment, input_of(call), call.receive, *call.op, call.is_exclusive);
    return {};
  }
};

template <class Collective>
bool goes_as_exchange(const Segment& segment, const Collective& call) {
  if constexpr (std::same_as<Collective, Allreduce>) return is_exchange(segment, call.receive, all_ranks);
  return std::same_as<Collective, Barrier> && segment.can_exchange(0);
}

// Only for two ranks: with more, each step would wait for the slowest of their progress threads.
template <class Collective>
[[gnu::always_inline]] inline bool is_sliced(const CollectiveTeam& team, const Collective& call) {
  if constexpr (std::same_as<Collective, Allreduce>)
    return call.receive.size() > situation_of(team).buffer / 2 && team.size() == 2 &&
           has_common_layout(call.receive) &&
           is_chosen<Kind::allreduce, Algorithm::shared_sliced>(team, call.receive.size());
  return false;
}

Steps allreduce_sliced(Context context, Segment& segment, const Allreduce& call) {
  for (Size index = 0;; ++index) {
    const Room room(segment, context.active(), false);
    co_await context.poll_until(room);
    segment.begin(context.active());
    publish_chunk(segment, input_of(call), call.receive, *call.op, all_ranks, index);
    PendingStep step(segment, {0, segment.size}, false);
    co_await context.poll_until(step);
    step.begin_reading();
    if (!read_chunk(segment, input_of(call), call.receive, all_ranks, index)) break;
  }
}

}  // namespace

bool may_have_segments(const Endpoint& endpoint) {
  if constexpr (is_simulated) return endpoint.settings.coll_shared && simulator::node_memory();
  return endpoint.settings.coll_shared && endpoint.node_memory;
}

template <class Collective>
bool may_run_in_segment(CollectiveTeam& team, const Collective& call) {
  return SharedStep<Collective>::applies(team, call) || is_sliced(team, call);
}

template <class Collective>
Steps steps_with_segment(Context context, const Collective& call) {
  using Step = SharedStep<Collective>;
  CollectiveTeam& team = context.team;
  const bool sets_up = !team.segment() && team.turns.empty();
  std::optional<Turn> turn(std::in_place, context);
  co_await context.suspend_until(*turn);
  if (sets_up) co_await Segment::set_up(context, team, /*is_polled=*/true);

  Steps rest;
  Segment* const segment = team.segment();
  if (!segment) {
    turn.reset();
    rest = within(context, call);
  } else if (is_sliced(team, call)) [[unlikely]] {
    if constexpr (std::same_as<Collective, Allreduce>) rest = allreduce_sliced(context, *segment, call);
  } else {
    const bool applies = Step::applies(team, call), exchanges = applies && goes_as_exchange(*segment, call);
    const Room room(*segment, context.active(), exchanges);
    co_await context.poll_until(room);
    segment->begin(context.active());
    const std::optional<Writers> writers = applies ? Step::publish(context, *segment, call) : std::nullopt;
    if (!applies) segment->arrive();
    turn.reset();

    PendingStep step(*segment, writers.value_or(Writers()), exchanges);
    co_await context.poll_until(step);
    step.begin_reading();
    rest = writers ? Step::read(context, *segment, call) : within(context, call);
  }
  co_await rest;
}

#define WEFT_INSTANTIATE_WITH_SEGMENT(Collective)                       \
  template bool may_run_in_segment(CollectiveTeam&, const Collective&); \
  template Steps steps_with_segment(Context, const Collective&);
WEFT_FOR_EACH_COLLECTIVE(WEFT_INSTANTIATE_WITH_SEGMENT)
#undef WEFT_INSTANTIATE_WITH_SEGMENT

}  // namespace weft::coll
