#include "transport/shm/cross_memory.hpp"

#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "bootstrap/job_variables.hpp"

namespace weft::shm {

// Under Yama this admits the launcher's descendants, which are this job's ranks, and nobody else.
void allow_cross_memory_attach() {
  if (std::getenv(job_variable::agent)) return;  // NodeMonitor has named the agent
  if (const pid_t launcher = ::getppid(); launcher > 1) ::prctl(PR_SET_PTRACER, launcher);
}

bool copy_across(CopyDirection direction, pid_t pid, MutableBytes local, std::uint64_t address) {
  const auto call = direction == CopyDirection::read ? ::process_vm_readv : ::process_vm_writev;
  // One call moves less than 2 GiB.
  while (!local.empty()) {
    const iovec here{local.data(), local.size()};
    const iovec there{reinterpret_cast<void*>(address), local.size()};
    const ssize_t moved = TEMP_FAILURE_RETRY(call(pid, &here, 1, &there, 1, 0));
    if (moved <= 0) return false;
    local = local.subspan(moved);
    address += moved;
  }
  return true;
}

}  // namespace weft::shm
