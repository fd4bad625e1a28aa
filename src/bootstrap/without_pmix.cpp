// Replaces pmix_launcher.cpp in a build that has no pmix.h.
#include "base/error.hpp"
#include "bootstrap/launchers.hpp"

std::unique_ptr<weft::Bootstrap> weft::join_pmix_launcher(const std::string&) {
  fail(ErrorClass::other,
       "cannot join the job: its launcher speaks PMIx, and this Weft was built without PMIx. Start the job "
       "with Weft's mpiexec or srun --mpi=pmi2");
}
