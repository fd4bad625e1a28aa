// Keeps the child of a fork out of the job.
//
// The child shares the rank's sockets and shared memory, and inherits the program's exit handlers and
// destructors, which may free communicators, close files and finalize. So in the child MPI_Finalize and
// MPI_Session_finalize do nothing, and an exit handler is abandoned at its first call that could reach the
// job.
#pragma once

namespace weft::api {

// Called when this process joins a job.
void watch_for_forks();
bool is_forked_child();

}  // namespace weft::api
