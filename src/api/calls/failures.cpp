#include "api/calls/failures.hpp"

#include <set>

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

}  // namespace weft::api::calls
