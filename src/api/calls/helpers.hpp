// The functions that the bodies of one file provide for those of others.
#pragma once

#include "api/body.hpp"
#include "api/objects/file.hpp"

namespace weft::api::calls {

// In buffered.cpp. The buffer attached to the communicator, or else to its session, or else to the process.
BufferedSends& buffered_sends_of(State& state, CommObject& comm);
// In datareps.cpp.
io::RepresentationRef find_representation(State& state, std::string_view name);
// In environment.cpp. The lowest thread level that is at least `required`.
int thread_level_for(int required);
// In groups.cpp. A group without members is MPI_GROUP_EMPTY.
void output_group(Out<GroupObject> output, Ref<const Group> group, const Ref<BsendScope>& session);
// In info.cpp. The contents of MPI_INFO_ENV.
Info environment_info(State& state);
// In sessions.cpp. Null if there is no process set of that name.
Ref<const Group> find_process_set(State& state, std::string_view name);

// In generalized.cpp. What the wait, cancel and free calls do with a generalized request.
void finish_generalized(State& state, const Requests& requests, int index, UserStatus status);
void cancel_generalized(State& state, const Requests& request);
void free_generalized(State& state, const Requests& request);

}  // namespace weft::api::calls
