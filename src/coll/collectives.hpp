// Every collective is a struct of its arguments, which the caller has checked.
//
//   coll::run(team, coll::Allgather{Buffer::of(mine), Buffer::of(all[0])});
//   RequestPtr request = coll::start(team, coll::Allreduce{coll::in_place, {&flag, 1, &type}, OpId::max});
//
// Buffers that are not significant on a rank are ignored there. To build a nonblocking operation out of
// several collectives, see context.hpp.
#pragma once

#include "coll/arguments.hpp"
#include "coll/collective_team.hpp"
#include "p2p/request.hpp"

namespace weft::coll {

struct Barrier {
  Kind kind = Kind::barrier;  // how reports name the call
};

struct Broadcast {
  HeldBuffer data;
  int root;
};

// Where a plain buffer stands for one block from or for each rank, it describes the first block.
struct Gather {
  HeldBuffer send, receive;
  int root;
};

struct Gatherv {
  HeldBuffer send;
  Blocks receive;
  int root;
};

struct Scatter {
  HeldBuffer send, receive;
  int root;
};

struct Scatterv {
  Blocks send;
  HeldBuffer receive;
  int root;
};

struct Allgather {
  HeldBuffer send, receive;
};

struct Allgatherv {
  HeldBuffer send;
  Blocks receive;
};

struct Alltoall {
  HeldBuffer send, receive;
};

// Also MPI_Alltoallw.
struct Alltoallv {
  Blocks send, receive;
};

// In all reductions `receive` gives the count and the type, on every rank. Of `send` only the address is
// used.
struct Reduce {
  HeldBuffer send, receive;
  HeldOperation op;
  int root;
};

struct Allreduce {
  HeldBuffer send, receive;
  HeldOperation op;
};

struct ReduceScatter {
  HeldBuffer send, receive;
  HeldOperation op;
  std::vector<Size> counts = {};  // for each local rank; empty if all are as in `receive`
};

struct Scan {
  HeldBuffer send, receive;
  HeldOperation op;
  bool is_exclusive = false;
};

// Block i goes to destinations[i] or comes from sources[i]; either may be `no_process`. Several blocks
// between two ranks pair up in order.
struct NeighborExchange {
  std::span<const int> sources, destinations;  // read only while the call starts
  Blocks send, receive;
  // The lists are (down, up) for each dimension of a grid, and what is sent down arrives from above.
  bool is_grid = false;
};

// clang-format off
#define WEFT_FOR_EACH_COLLECTIVE(X) \
  X(Barrier) X(Broadcast) X(Gather) X(Gatherv) X(Scatter) \
  X(Scatterv) X(Allgather) X(Allgatherv) X(Alltoall) X(Alltoallv) \
  X(Reduce) X(Allreduce) X(ReduceScatter) X(Scan) X(NeighborExchange)
// clang-format on

// Returns when this rank's part is done.
template <class Collective>
void run(CollectiveTeam& team, const Collective& call);

// The request is never null, but may be done already. `call` must be an rvalue. A team is used either with
// `run` or with `start`.
template <class Collective>
RequestPtr start(CollectiveTeam& team, Collective&& call);

// As `start`, on a team from CollectiveTeam::duplicate that makes only this call. `previous` is null or the
// request of the last start, which is then used again with its arguments and its scratch memory.
template <class Collective>
RequestPtr start_persistent(CollectiveTeam& team, const Collective& call, RequestPtr previous);

inline void barrier(CollectiveTeam& team) { run(team, Barrier{}); }

}  // namespace weft::coll
