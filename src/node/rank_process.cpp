#include "node/rank_process.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"

namespace weft {
namespace {

bool control_lock(int file, int command, short type, int offset, struct flock& lock) {
  lock = {};
  lock.l_type = type;
  lock.l_start = offset;
  lock.l_len = 1;
  while (::fcntl(file, command, &lock) != 0)
    if (errno != EINTR) return false;
  return true;
}

}  // namespace

void register_rank_process(int node_file, int local_index) {
  if (struct flock lock{}; !control_lock(node_file, F_SETLK, F_RDLCK, local_index, lock))
    fail_system("cannot lock this rank's byte of the node's shared memory");
}

RankProcess find_rank_process(int node_file, int local_index) {
  // Unlike F_GETLK, this also reports a lock of the calling process.
  struct flock lock {};
  if (!control_lock(node_file, F_OFD_GETLK, F_WRLCK, local_index, lock)) return {};
  if (lock.l_type == F_UNLCK) return {.has_exited = true};
  return {.pid = std::max(lock.l_pid, 0)};
}

}  // namespace weft
