// The bodies of the calls for partitioned communication.
#pragma once

#include "api/body.hpp"

namespace weft::api::calls {

void psend_init(State&, const void* base, int partitions, Size count, Arg<Handle> type, int destination,
                int tag, CommObject& comm, const Info&, OutRequest request);
void precv_init(State&, void* base, int partitions, Size count, Arg<Handle> type, int source, int tag,
                CommObject& comm, const Info&, OutRequest request);
void pready(State&, int partition, Requests request);
void pready_range(State&, int low, int high, Requests request);
void pready_list(State&, int, std::span<const int> partitions, Requests request);
void parrived(State&, Requests request, int partition, int& flag);

}  // namespace weft::api::calls
