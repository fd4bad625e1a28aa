// The bodies of the calls for fault tolerance (ULFM).
#include "api/calls/helpers.hpp"

namespace weft::api::calls {
namespace {

// These calls are often all that a loop makes, so they poll. A death takes two polls to become known.
const Failures& latest_failures(State& state) {
  if (state.progress().poll()) state.progress().poll();
  return state.endpoint().failures;
}

// Of the first `count` deaths, those in `comm`, in the order in which they became known.
GroupRef dead_among(const Communicator& comm, std::size_t count) {
  const GroupRef members = comm.members();
  const auto dead = make_ref<Group>();
  for (const ProcessId process : std::span(comm.endpoint.failures.dead()).first(count))
    if (members->rank_of(process)) dead->append(process);
  return dead;
}

void finish_agreement(State& state, const Form& form, RequestPtr agreement) {
  if (form.mode == Form::Mode::nonblocking) return form.request = std::move(agreement);
  state.progress().wait(*agreement);
  agreement->throw_if_failed();
}

}  // namespace

void comm_revoke(State& state, CommObject& comm) { state.endpoint().recovery->revoke(*comm.engine); }

void comm_is_revoked(State& state, CommObject& comm, int& flag) {
  latest_failures(state);
  flag = comm.engine->is_revoked;
}

// On an intercommunicator, the result comes from the remote group.
void comm_agree(State& state, CommObject& comm, int& flag, const Form& form) {
  const int side = comm.engine->is_inter() && comm.engine->comes_first();
  const auto on_decided = [side, &flag, engine = comm.engine](const Vote& vote) {
    flag = vote.flags[side];
    if (vote.has_new_deaths())
      fail(ErrorClass::proc_failed, "a process of {} has died, and not all ranks have acknowledged that",
           engine->label());
  };
  finish_agreement(state, form, state.endpoint().recovery->agree(*comm.engine, flag, on_decided));
}

// The handle is given out at once, since the Fortran bindings convert it when the call returns.
void comm_shrink(State& state, CommObject& comm, Out<CommObject> made, const Form& form) {
  const Ref<CommObject> shrunk = comm.child(comm.engine);
  const auto on_decided = [shrunk, number = comm.engine->agreements](const Vote& vote) {
    shrunk->engine = Recovery::survivors(*shrunk->engine, number, vote);
  };
  finish_agreement(state, form, state.endpoint().recovery->agree(*comm.engine, 0, on_decided));
  made = shrunk;
}

void comm_get_failed(State& state, CommObject& comm, Out<GroupObject> failed) {
  output_group(failed, dead_among(*comm.engine, latest_failures(state).dead().size()), comm.session);
}

void comm_ack_failed(State& state, CommObject& comm, int wanted, int& acknowledged) {
  const std::vector<ProcessId>& dead = latest_failures(state).dead();
  Communicator& engine = *comm.engine;
  const GroupRef members = engine.members();
  acknowledged = dead_among(engine, engine.acknowledged)->size();
  for (; acknowledged < wanted && engine.acknowledged < dead.size(); ++engine.acknowledged)
    acknowledged += members->rank_of(dead[engine.acknowledged]).has_value();
  if (!dead.empty()) state.messenger().fail_requests();  // which resumes the interrupted receives
}

void comm_failure_ack(State& state, CommObject& comm) {
  int acknowledged = 0;
  comm_ack_failed(state, comm, INT32_MAX, acknowledged);
}

void comm_failure_get_acked(State&, CommObject& comm, Out<GroupObject> failed) {
  output_group(failed, dead_among(*comm.engine, comm.engine->acknowledged), comm.session);
}

}  // namespace weft::api::calls
