#include "node/rank_process.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"

namespace weft {

void register_rank_process(int node_file, int local_index) {
  const struct flock lock = {.l_type = F_RDLCK, .l_start = local_index, .l_len = 1};
  if (TEMP_FAILURE_RETRY(::fcntl(node_file, F_SETLK, &lock)) != 0)
    fail_system("cannot lock this rank's byte of the node's shared memory");
}

RankProcess find_rank_process(int node_file, int local_index) {
  // Unlike F_GETLK, this also reports a lock of the calling process.
  struct flock lock = {.l_type = F_WRLCK, .l_start = local_index, .l_len = 1};
  if (TEMP_FAILURE_RETRY(::fcntl(node_file, F_OFD_GETLK, &lock)) != 0) return {};
  if (lock.l_type == F_UNLCK) return {.has_exited = true};
  return {.pid = std::max(lock.l_pid, 0)};
}

}  // namespace weft
