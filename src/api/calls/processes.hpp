// The bodies of the calls for dynamic processes: spawn, ports and published names.
#pragma once

#include "api/body.hpp"

namespace weft::api::calls {

void comm_spawn(State&, Arg<const char*> command, char** arguments, int maxprocs, Arg<Handle> info, int root,
                CommObject& comm, Out<CommObject> made, Arg<int*> error_codes);
void comm_spawn_multiple(State&, int count, char** commands, char*** arguments, Arg<const int*> maxprocs,
                         Handles infos, int root, CommObject& comm, Out<CommObject> made,
                         Arg<int*> error_codes);
void comm_get_parent(State&, Out<CommObject> parent);

void open_port(State&, const Info&, OutString name);
void close_port(State&, std::string_view name);
void comm_accept(State&, Arg<const char*> port, Arg<Handle>, int root, CommObject& comm,
                 Out<CommObject> made);
void comm_connect(State&, Arg<const char*> port, Arg<Handle> info, int root, CommObject& comm,
                  Out<CommObject> made);
void comm_join(State&, int socket, Out<CommObject> made);
void comm_disconnect(State&, InOut<CommObject> comm);

void publish_name(State&, std::string_view service, const Info&, std::string_view port);
void unpublish_name(State&, std::string_view service, const Info&, std::string_view port);
void lookup_name(State&, std::string_view service, const Info&, OutString port);

}  // namespace weft::api::calls
