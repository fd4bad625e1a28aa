// Open MPI's calls for surviving failed processes, as they behave there without `--with-ft`. A process that
// fails ends the job, so a call that returns has seen no failure.
#pragma once

#include "api/body.hpp"

namespace weft::api::calls {

// Affects only this rank, whose later sends, receives and collectives on `comm` fail.
inline void comm_revoke(State&, CommObject& comm) { comm.is_revoked = true; }
inline void comm_is_revoked(State&, CommObject& comm, int& flag) { flag = comm.is_revoked; }

void comm_shrink(State&, CommObject& comm, Out<CommObject> made);
void comm_agree(State&, CommObject& comm, int& flag);
void comm_iagree(State&, CommObject& comm, int& flag, OutRequest request);

inline void comm_get_failed(State&, CommObject&, Out<GroupObject> failed) { failed.write(abi.group_empty); }
inline void comm_ack_failed(State&, CommObject&, int, int& acknowledged) { acknowledged = 0; }
inline void comm_failure_ack(State&, CommObject&) {}

}  // namespace weft::api::calls
