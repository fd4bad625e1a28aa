// Open MPI's calls for surviving failed processes, as they behave there without `--with-ft`. A process that
// fails ends the job, so a call that returns has seen no failure.
#include <set>

#include "api/body.hpp"
#include "api/kinds/collectives.hpp"

namespace weft::api::calls {
namespace {

// An intercommunicator cannot reduce in place, so its input needs an address that outlasts the call.
struct AgreedFlags final : Subsystem {
  std::set<int> values;
};

void reduce_flags(CommObject& comm, const int& input, int& flag, const Form& form) {
  const Buffer result{&flag, 1, &Datatype::predefined(TypeId::mpi_int)};
  const Buffer own =
      comm.engine->is_inter() ? Buffer{const_cast<int*>(&input), 1, result.type} : coll::in_place;
  perform(comm, form, coll::Allreduce{own, result, Operation::predefined(OpId::band)});
}

}  // namespace

// Affects only this rank, whose later sends, receives and collectives on `comm` fail.
void comm_revoke(State&, CommObject& comm) { comm.is_revoked = true; }
void comm_is_revoked(State&, CommObject& comm, int& flag) { flag = comm.is_revoked; }

void comm_shrink(State&, CommObject& comm, Out<CommObject> made) {
  comm.engine->synchronize();
  made = comm.child(comm.engine->duplicate());
}

void comm_agree(State& state, CommObject& comm, int& flag) {
  const int input = flag;
  reduce_flags(comm, input, flag, Form::blocking(state));
}

void comm_iagree(State& state, CommObject& comm, int& flag, OutRequest request) {
  const int& input =
      comm.engine->is_inter() ? *state.subsystem<AgreedFlags>().values.insert(flag).first : flag;
  reduce_flags(comm, input, flag, Form::nonblocking(request));
}

void comm_get_failed(State&, CommObject&, Out<GroupObject> failed) { failed.write(abi.group_empty); }
void comm_ack_failed(State&, CommObject&, int, int& acknowledged) { acknowledged = 0; }
void comm_failure_ack(State&, CommObject&) {}

}  // namespace weft::api::calls
