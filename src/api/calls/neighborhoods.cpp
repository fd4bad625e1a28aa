// The collectives among the neighbours of a virtual topology.
#include "api/body.hpp"
#include "api/kinds/collectives.hpp"

namespace weft::api::calls {
namespace {

// The one block of an allgather, which goes to every neighbour.
struct Repeated {
  const LazyData& data;
};

// A rank without neighbours may pass invalid buffer arguments, so they are not checked.
coll::Blocks neighbors_blocks(State& state, const Repeated& block, int count) {
  return count == 0 ? coll::Blocks() : coll::Blocks::repeated(block.data.checked(state));
}
coll::Blocks neighbors_blocks(State& state, const LazyData& data, int count) {
  return count == 0 ? coll::Blocks() : coll::Blocks::uniform(decode::first_block(state, data, count));
}
template <class Listed>
coll::Blocks neighbors_blocks(State& state, const Listed& data, int count) {
  return decode::blocks(state, data, count);
}

template <class Send, class Receive>
[[gnu::flatten]] void exchange_with_neighbors(State& state, const Send& send, const Receive& receive,
                                              CommObject& comm, const Form& form) {
  const Topology* topology = comm.engine->topology.get();
  if (!topology) fail(ErrorClass::topology, "{} has no topology, and so no neighbours", comm.engine->label());
  perform(
      comm, form,
      coll::NeighborExchange{topology->sources, topology->destinations,
                             neighbors_blocks(state, send, static_cast<int>(topology->destinations.size())),
                             neighbors_blocks(state, receive, static_cast<int>(topology->sources.size())),
                             topology->kind == Topology::Kind::cartesian});
}

}  // namespace

void neighbor_allgather(State& state, const LazyData& send, const LazyData& receive, CommObject& comm,
                        const Form& form) {
  exchange_with_neighbors(state, Repeated{send}, receive, comm, form);
}

void neighbor_allgatherv(State& state, const LazyData& send, const VData& receive, CommObject& comm,
                         const Form& form) {
  exchange_with_neighbors(state, Repeated{send}, receive, comm, form);
}

void neighbor_alltoall(State& state, const LazyData& send, const LazyData& receive, CommObject& comm,
                       const Form& form) {
  exchange_with_neighbors(state, send, receive, comm, form);
}

void neighbor_alltoallv(State& state, const VData& send, const VData& receive, CommObject& comm,
                        const Form& form) {
  exchange_with_neighbors(state, send, receive, comm, form);
}

void neighbor_alltoallw(State& state, const WData& send, const WData& receive, CommObject& comm,
                        const Form& form) {
  exchange_with_neighbors(state, send, receive, comm, form);
}

}  // namespace weft::api::calls
