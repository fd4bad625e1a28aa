// MPI_Init, MPI_Finalize and MPI_Abort, queries about the environment, and MPI_Alloc_mem.
#pragma once

#include "api/body.hpp"

namespace weft::api::calls {

// The lowest thread level that is at least `required`.
int thread_level_for(int required);

void init(State&);
void init_thread(State&, int required, int& provided);
void finalize(State&);
void initialized(State&, int& flag);
void finalized(State&, int& flag);
void abort(State&, Arg<Handle> comm, int code);
void query_thread(State&, int& provided);
void is_thread_main(State&, int& flag);

void get_version(State&, int& version, int& subversion);
void get_library_version(State&, OutString version);
void get_processor_name(State&, OutString name);
void get_hw_resource_info(State&, Out<InfoObject> resources);
double wtime(State&);
double wtick(State&);
void alloc_mem(State&, Size size, const Info& hints, void*& base);
void free_mem(State&, void* base);
void pcontrol(State&, int level);

}  // namespace weft::api::calls
