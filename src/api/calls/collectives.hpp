// Collective communication. Each body serves the blocking, nonblocking and persistent call.
#pragma once

#include "api/body.hpp"

namespace weft::api::calls {

void barrier(State&, CommObject&, const Form&);
void bcast(State&, const LazyData&, int root, CommObject&, const Form&);

void gather(State&, const LazyData& send, const LazyData& receive, int root, CommObject&, const Form&);
void gatherv(State&, const LazyData& send, const VData& receive, int root, CommObject&, const Form&);
void scatter(State&, const LazyData& send, const LazyData& receive, int root, CommObject&, const Form&);
void scatterv(State&, const VData& send, const LazyData& receive, int root, CommObject&, const Form&);
void allgather(State&, const LazyData& send, const LazyData& receive, CommObject&, const Form&);
void allgatherv(State&, const LazyData& send, const VData& receive, CommObject&, const Form&);
void alltoall(State&, const LazyData& send, const LazyData& receive, CommObject&, const Form&);
void alltoallv(State&, const VData& send, const VData& receive, CommObject&, const Form&);
void alltoallw(State&, const WData& send, const WData& receive, CommObject&, const Form&);

void reduce(State&, const DataPair&, const Operation&, int root, CommObject&, const Form&);
void allreduce(State&, const DataPair&, const Operation&, CommObject&, const Form&);
void reduce_scatter_block(State&, const DataPair&, const Operation&, CommObject&, const Form&);
void reduce_scatter(State&, const void* send, void* receive, const Counts&, const Datatype&, const Operation&,
                    CommObject&, const Form&);
void scan(State&, bool is_exclusive, const DataPair&, const Operation&, CommObject&, const Form&);

void neighbor_allgather(State&, const LazyData& send, const LazyData& receive, CommObject&, const Form&);
void neighbor_allgatherv(State&, const LazyData& send, const VData& receive, CommObject&, const Form&);
void neighbor_alltoall(State&, const LazyData& send, const LazyData& receive, CommObject&, const Form&);
void neighbor_alltoallv(State&, const VData& send, const VData& receive, CommObject&, const Form&);
void neighbor_alltoallw(State&, const WData& send, const WData& receive, CommObject&, const Form&);

}  // namespace weft::api::calls
