// Keeps the child of a fork out of the job.
//
// The child shares the rank's sockets and shared memory, and inherits the program's exit handlers and
// destructors. So in the child the calls that finalize, or that free a communicator, window, file or name, do
// nothing. After exit(), any other call that could reach the job ends the exit handler that made it.
#pragma once

namespace weft::api {

// Called when this process joins a job.
void watch_for_forks();
bool is_forked_child();

}  // namespace weft::api
