// The implementations of Bootstrap that join_job() chooses from, and the helpers that they share.
#pragma once

#include "bootstrap/bootstrap.hpp"

namespace weft {

// Null if another process of this rank is between MPI_Init and MPI_Finalize, and so has started this one.
std::unique_ptr<Bootstrap> join_weft_launcher();
// PMI-1 on the inherited PMI_FD: Hydra, and srun --mpi=pmi2.
std::unique_ptr<Bootstrap> join_pmi_launcher();
// Open MPI's mpirun, and srun --mpi=pmix.
std::unique_ptr<Bootstrap> join_pmix_launcher(const std::string& library);

// Empty if unset.
std::string_view environment_text(const char* name);
// Throws unless the variable is a number that is not negative.
int environment_number(const char* name);

std::string host_name();
JobId random_job_id();
std::string random_secret();
os::Descriptor create_node_memory();

// The shell sees only the low byte of an exit status, and a failure must not look like 0.
constexpr int failure_status(int status) { return status % 256 != 0 ? status & 255 : 1; }
// MPI_Abort with code 0 is no failure: OpenCoarrays, for one, implements STOP with it.
constexpr int abort_status(int code) { return code == 0 ? 0 : failure_status(code); }

}  // namespace weft
