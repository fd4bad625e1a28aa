// The path of a call: it gets a signature and a sequence number, and then runs in the shared segment or by
// messages.
#include "coll/collectives.hpp"

#include "coll/algorithms.hpp"
#include "coll/execution.hpp"
#include "coll/shared/dispatch.hpp"

namespace weft::coll {
namespace {

constexpr OpId none = OpId::no_op;
constexpr int no_root = CallSignature::no_root;

// The size of `buffer`, or that of `other` if `buffer` is in place.
Size size_of(const HeldBuffer& buffer, const Buffer& other) {
  return buffer.is_in_place() ? other.size() : buffer.size();
}

CallSignature signature_of(const Barrier& call) { return {call.kind}; }
CallSignature signature_of(const Broadcast& call) {
  return {Kind::broadcast, none, call.root, call.data.size()};
}
CallSignature signature_of(const Gather& call) {
  return {Kind::gather, none, call.root, size_of(call.send, call.receive)};
}
CallSignature signature_of(const Gatherv& call) { return {Kind::gatherv, none, call.root}; }
CallSignature signature_of(const Scatter& call) {
  return {Kind::scatter, none, call.root, size_of(call.receive, call.send)};
}
CallSignature signature_of(const Scatterv& call) { return {Kind::scatterv, none, call.root}; }
CallSignature signature_of(const Allgather& call) {
  return {Kind::allgather, none, no_root, call.receive.size()};
}
CallSignature signature_of(const Allgatherv&) { return {Kind::allgatherv}; }
CallSignature signature_of(const Alltoall& call) {
  return {Kind::alltoall, none, no_root, call.receive.size()};
}
CallSignature signature_of(const Alltoallv&) { return {Kind::alltoallv}; }
CallSignature signature_of(const Reduce& call) {
  return {Kind::reduce, call.op->id(), call.root, call.receive.size()};
}
CallSignature signature_of(const Allreduce& call) {
  return {Kind::allreduce, call.op->id(), no_root, call.receive.size()};
}
CallSignature signature_of(const ReduceScatter& call) {
  return {Kind::reduce_scatter, call.op->id(), no_root, call.counts.empty() ? call.receive.size() : 0};
}
CallSignature signature_of(const Scan& call) {
  return {call.is_exclusive ? Kind::exscan : Kind::scan, call.op->id(), no_root, call.receive.size()};
}
CallSignature signature_of(const NeighborExchange&) { return {Kind::neighbors}; }

// Tells the CallObserver what this rank gives to the call, or takes from a broadcast or a scatter.
template <class Collective>
[[gnu::cold, gnu::noinline]] void note_size(CollectiveTeam& team, const Collective& call) {
  Size bytes = signature_of(call).bytes;
  int count = std::is_same_v<Collective, Alltoall> || std::is_same_v<Collective, Alltoallv> ? team.size() : 1;
  if constexpr (std::is_same_v<Collective, NeighborExchange>)
    count = static_cast<int>(call.destinations.size());
  if constexpr (requires { call.send[0], call.receive[0]; }) {
    const Blocks& blocks = call.send.is_in_place() ? call.receive : call.send;
    for (int i = 0; i < count && !blocks.is_in_place(); ++i) bytes += blocks[i].size();
  } else if constexpr (requires { call.receive[0]; }) {
    if (!call.send.is_in_place() || !team.is_inter()) bytes = own_block(call, team.rank).size();
  } else if constexpr (requires { call.send[0]; }) {
    bytes = call.receive.is_in_place() ? 0 : call.receive.size();
  }
  team.endpoint.progress.note_size(std::is_same_v<Collective, Alltoall> ? bytes * count : bytes, count,
                                   &team);
}

// The two groups of an intercommunicator have only the kind of call in common.
template <class Collective>
[[gnu::always_inline]] inline ActiveCall begin_call(CollectiveTeam& team, const Collective& call) {
  const CallSignature signature = signature_of(call);
  if (team.endpoint.progress.is_observed()) note_size(team, call);
  return team.calls().begin(team.is_inter() ? CallSignature{signature.kind} : signature);
}

// True if this rank has nothing to send or receive. It then takes no part, as in MPICH and Open MPI.
template <class Collective>
[[gnu::always_inline]] inline bool is_empty(const Collective& call) {
  if constexpr (std::is_same_v<Collective, Broadcast>)
    return call.data.size() == 0;
  else if constexpr (std::is_same_v<Collective, ReduceScatter>)
    return call.counts.empty() && call.receive.size() == 0;
  else if constexpr (requires { call.send.size() + call.receive.size(); })
    return size_of(call.send, call.receive) == 0 && size_of(call.receive, call.send) == 0;
  else
    return false;
}

template <class Collective>
bool calls_user_code(const Collective& call) {
  if constexpr (requires { call.op; })
    return !call.op->is_predefined();
  else
    return false;
}

// A base of its own, so that the ActiveCall outlives the execution.
struct OwnActiveCall {
  ActiveCall active;
};

// A nonblocking call. `begin` returns its ActiveCall, which is thus made in place.
class Nonblocking : protected OwnActiveCall, public Execution {
 public:
  template <class Begin>
  Nonblocking(CollectiveTeam& team, const Begin& begin) : OwnActiveCall{begin()}, Execution(team, active) {
    raises_deferred_ = true;
  }
  // A composite operation.
  explicit Nonblocking(CollectiveTeam& team)
      : Nonblocking(team, [&] { return team.calls().begin({Kind::composite}); }) {}
};

template <class Collective>
class Started final : public Nonblocking {
 public:
  Started(CollectiveTeam& team, Collective&& call, bool is_persistent)
      : Nonblocking(team, [&] { return begin_call(team, call); }),
        call_(std::move(call)),
        takes_step_(takes_step(team, call_, is_persistent)) {
    keeps_scratch_ = is_persistent;
  }

  void begin() {
    allow_in_background(calls_user_code(call_));
    start([this](Context context) {
      return takes_step_ && is_segment_due(context.team) ? steps_with_segment(context, call_)
                                                         : steps(context, call_);
    });
  }
  void begin_again() {
    active = begin_call(context().team, call_);
    reopen();
    begin();
  }

 private:
  // A user's operation may have to wait for the program's thread, and would keep the segment full.
  // A neighbourhood collective must not depend on other ranks than the neighbours.
  static bool takes_step(CollectiveTeam& team, const Collective& call, bool is_persistent) {
    if (std::is_same_v<Collective, NeighborExchange> || team.is_inter()) return false;
    return !is_empty(call) && !calls_user_code(call) && (!is_persistent || may_run_in_segment(team, call));
  }

  const Collective call_;
  const bool takes_step_;  // in the team's segment, once there is one
};

template <class Collective>
RequestPtr start_new(CollectiveTeam& team, Collective&& call, bool is_persistent) {
  std::unique_ptr<Started<Collective>> request(
      new (team.endpoint.pool) Started<Collective>(team, std::forward<Collective>(call), is_persistent));
  request->begin();
  return request;
}

template <class Collective>
[[gnu::noinline]] void run_steps(CollectiveTeam& team, ActiveCall& active, const Collective& call) {
  Execution(team, active).run_to_end([&](Context context) { return steps(context, call); });
}

}  // namespace

template <class Collective>
Steps steps(Context context, const Collective& call) {
  // The API refuses these two on an intercommunicator.
  if constexpr (!std::is_same_v<Collective, Scan> && !std::is_same_v<Collective, NeighborExchange>)
    if (context.team.is_inter()) return between(context, call);
  return is_empty(call) ? Steps() : within(context, call);
}

template <class Collective>
void run(CollectiveTeam& team, const Collective& call) {
  ActiveCall active = begin_call(team, call);
  team.endpoint.failures.throw_if_any(team, no_process, active.sequence);
  if (is_empty(call) && !team.is_inter()) return;
  if (!run_shared(team, active, call)) run_steps(team, active, call);
  if (active.deferred) [[unlikely]]
    std::rethrow_exception(active.deferred);
}

template <class Collective>
RequestPtr start(CollectiveTeam& team, Collective&& call) {
  return start_new(team, std::forward<Collective>(call), /*is_persistent=*/false);
}

template <class Collective>
RequestPtr start_persistent(CollectiveTeam& team, const Collective& call, RequestPtr previous) {
  if (!previous) return start_new(team, Collective(call), /*is_persistent=*/true);
  static_cast<Started<Collective>&>(*previous).begin_again();
  return previous;
}

void run_composite(CollectiveTeam& team, FunctionRef<Steps(Context)> make) {
  Nonblocking(team).run_to_end(make);
}

RequestPtr start_composite(CollectiveTeam& team, bool calls_user_code, FunctionRef<Steps(Context)> make) {
  std::unique_ptr<Execution> request(new (team.endpoint.pool) Nonblocking(team));
  request->allow_in_background(calls_user_code);
  request->start(make);
  return request;
}

#define WEFT_INSTANTIATE(Collective)                        \
  template Steps steps(Context, const Collective&);         \
  template void run(CollectiveTeam&, const Collective&);    \
  template RequestPtr start(CollectiveTeam&, Collective&&); \
  template RequestPtr start_persistent(CollectiveTeam&, const Collective&, RequestPtr);
WEFT_FOR_EACH_COLLECTIVE(WEFT_INSTANTIATE)
#undef WEFT_INSTANTIATE

}  // namespace weft::coll
