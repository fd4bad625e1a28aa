// The collectives that only move data. Each body serves the blocking, nonblocking and persistent call.

#include "api/kinds/collectives.hpp"
#include "api/body.hpp"

namespace weft::api::calls {
namespace {

// A rank's part in a call with a root. A member sends a block to the root or receives one. On an
// intracommunicator the root is also a member.
struct Role {
  Role(const CommObject& comm, int root)
      : is_root(root == (comm.engine->is_inter() ? own_root : comm.engine->rank)), is_member(root >= 0) {}

  bool is_root;
  bool is_member;
};

// The buffer for a member's one block.
Buffer member_data(State& state, const CommObject& comm, Role role, const LazyData& data) {
  if (!role.is_member) return {};
  return role.is_root ? decode::data_or_in_place(state, comm, data) : data.checked(state);
}

void check_own_block(const CommObject& comm, const Buffer& single, const coll::Blocks& all) {
  if (!comm.engine->is_inter()) decode::check_distinct(single, all[comm.engine->rank]);
}

// `Listed` is VData or WData.
template <class Listed>
void alltoall_listed(State& state, const Listed& send, const Listed& receive, CommObject& comm,
                     const Form& form) {
  const int ranks = comm.engine->size();
  coll::Alltoallv call{{}, decode::blocks(state, receive, ranks)};
  if (!decode::is_in_place(comm, send)) {
    call.send = decode::blocks(state, send, ranks);
    for (int rank = 0; rank < ranks && send.base.value == receive.base.value; ++rank)
      if (rank != comm.engine->rank) decode::check_distinct(call.send[rank], call.receive[rank]);
  }
  perform(comm, form, std::move(call));
}

}  // namespace

void barrier(State&, CommObject& comm, const Form& form) { perform(comm, form, coll::Barrier{}); }

[[gnu::flatten]] void bcast(State& state, const LazyData& data, int root, CommObject& comm,
                            const Form& form) {
  perform(comm, form, coll::Broadcast{root == no_process ? Buffer() : data.checked(state), root});
}

[[gnu::flatten]] void gather(State& state, const LazyData& send, const LazyData& receive, int root,
                             CommObject& comm, const Form& form) {
  const Role role(comm, root);
  coll::Gather call{member_data(state, comm, role, send), {}, root};
  if (role.is_root) {
    call.receive = decode::first_block(state, receive, comm.engine->size());
    check_own_block(comm, call.send, coll::Blocks::uniform(call.receive));
  }
  perform(comm, form, std::move(call));
}

[[gnu::flatten]] void gatherv(State& state, const LazyData& send, const VData& receive, int root,
                              CommObject& comm, const Form& form) {
  const Role role(comm, root);
  coll::Gatherv call{member_data(state, comm, role, send), {}, root};
  if (role.is_root) {
    call.receive = decode::blocks(state, receive, comm.engine->size());
    check_own_block(comm, call.send, call.receive);
  }
  perform(comm, form, std::move(call));
}

[[gnu::flatten]] void scatter(State& state, const LazyData& send, const LazyData& receive, int root,
                              CommObject& comm, const Form& form) {
  const Role role(comm, root);
  coll::Scatter call{{}, member_data(state, comm, role, receive), root};
  if (role.is_root) {
    call.send = decode::first_block(state, send, comm.engine->size());
    check_own_block(comm, call.receive, coll::Blocks::uniform(call.send));
  }
  perform(comm, form, std::move(call));
}

[[gnu::flatten]] void scatterv(State& state, const VData& send, const LazyData& receive, int root,
                               CommObject& comm, const Form& form) {
  const Role role(comm, root);
  coll::Scatterv call{{}, member_data(state, comm, role, receive), root};
  if (role.is_root) {
    call.send = decode::blocks(state, send, comm.engine->size());
    check_own_block(comm, call.receive, call.send);
  }
  perform(comm, form, std::move(call));
}

[[gnu::flatten]] void allgather(State& state, const LazyData& send, const LazyData& receive, CommObject& comm,
                                const Form& form) {
  coll::Allgather call{decode::data_or_in_place(state, comm, send),
                       decode::first_block(state, receive, comm.engine->size())};
  check_own_block(comm, call.send, coll::Blocks::uniform(call.receive));
  perform(comm, form, std::move(call));
}

[[gnu::flatten]] void allgatherv(State& state, const LazyData& send, const VData& receive, CommObject& comm,
                                 const Form& form) {
  coll::Allgatherv call{decode::data_or_in_place(state, comm, send),
                        decode::blocks(state, receive, comm.engine->size())};
  check_own_block(comm, call.send, call.receive);
  perform(comm, form, std::move(call));
}

[[gnu::flatten]] void alltoall(State& state, const LazyData& send, const LazyData& receive, CommObject& comm,
                               const Form& form) {
  const int ranks = comm.engine->size();
  coll::Alltoall call{
      decode::is_in_place(comm, send) ? coll::in_place : decode::first_block(state, send, ranks),
      decode::first_block(state, receive, ranks)};
  decode::check_distinct(call.send, call.receive);
  perform(comm, form, std::move(call));
}

void alltoallv(State& state, const VData& send, const VData& receive, CommObject& comm, const Form& form) {
  alltoall_listed(state, send, receive, comm, form);
}

void alltoallw(State& state, const WData& send, const WData& receive, CommObject& comm, const Form& form) {
  alltoall_listed(state, send, receive, comm, form);
}

}  // namespace weft::api::calls
