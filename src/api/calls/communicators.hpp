// The bodies of the calls that query, make and free communicators.
#pragma once

#include "api/body.hpp"

namespace weft::api::calls {

void comm_size(State&, CommObject& comm, int& size);
void comm_rank(State&, CommObject& comm, int& rank);
void comm_group(State&, CommObject& comm, Out<GroupObject> group);
void comm_compare(State&, CommObject& a, CommObject& b, int& result);
void comm_test_inter(State&, CommObject& comm, int& flag);
void comm_remote_size(State&, CommObject& comm, int& size);
void comm_remote_group(State&, CommObject& comm, Out<GroupObject> group);
void comm_set_info(State&, CommObject& comm, const Info& info);
void comm_get_info(State&, CommObject& comm, Out<InfoObject> info);
void comm_free(State&, InOut<CommObject> comm);

void comm_dup(State&, CommObject& comm, Out<CommObject> made);
void comm_dup_with_info(State&, CommObject& comm, const Info& info, Out<CommObject> made);
void comm_idup(State&, CommObject& comm, Out<CommObject> made, OutRequest request);
void comm_idup_with_info(State&, CommObject& comm, const Info& info, Out<CommObject> made,
                         OutRequest request);
void comm_create(State&, CommObject& comm, GroupObject& group, Out<CommObject> made);
void comm_create_group(State&, CommObject& comm, GroupObject& group, int tag, Out<CommObject> made);
void comm_create_from_group(State&, Arg<Handle> group, Arg<const char*> tag, Arg<Handle> info,
                            Arg<Handle> errhandler, Arg<void*> made);
void comm_split(State&, CommObject& comm, int colour, int key, Out<CommObject> made);
void comm_split_type(State&, CommObject& comm, int split_type, int key, Arg<Handle> info,
                     Out<CommObject> made);

void intercomm_create(State&, CommObject& local, int leader, Arg<Handle> peers, int remote_leader, int tag,
                      Out<CommObject> made);
void intercomm_create_from_groups(State&, Arg<Handle> local, int leader, Arg<Handle> remote,
                                  int remote_leader, Arg<const char*> tag, Arg<Handle> info,
                                  Arg<Handle> errhandler, Arg<void*> made);
void intercomm_merge(State&, CommObject& inter, bool high, Out<CommObject> made);

}  // namespace weft::api::calls
