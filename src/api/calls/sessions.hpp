// The bodies of the MPI_Session calls.
#pragma once

#include "api/body.hpp"
#include "api/objects/session.hpp"

namespace weft::api::calls {

void session_init(State&, Arg<Handle> info, Arg<Handle> errhandler, Arg<void*> made);
void session_finalize(State&, InOut<SessionObject> session);
void session_get_info(State&, SessionObject& session, Out<InfoObject> info);
void session_get_num_psets(State&, SessionObject&, const Info&, int& count);
void session_get_nth_pset(State&, SessionObject&, const Info&, int n, int& length, Arg<char*> name);
void session_get_pset_info(State&, SessionObject&, std::string_view name, Out<InfoObject> info);
void group_from_session_pset(State&, SessionObject& session, std::string_view name, Out<GroupObject> group);

}  // namespace weft::api::calls

namespace weft::api {

// Null if there is no process set of that name.
Ref<const Group> find_process_set(State& state, std::string_view name);

}  // namespace weft::api
