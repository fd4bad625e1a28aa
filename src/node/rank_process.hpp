// Finds the process of another rank of this node, or finds that it has exited.
//
// A process id that a rank publishes means nothing in another pid namespace. So each rank holds a POSIX
// record lock on the byte of the node's memfd whose offset is its local index. The kernel releases that lock
// when the process exits, does not pass it to a forked child, and names its holder in the namespace of
// whoever asks. Closing any descriptor of the memfd releases the lock too, so a rank must never open a second
// one.
#pragma once

#include <fcntl.h>
#include <sys/types.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"

namespace weft {

// Takes this rank's lock. It may be called more than once.
inline void register_rank_process(int node_file, int local_index) {
  const struct flock lock = {.l_type = F_RDLCK, .l_start = local_index, .l_len = 1};
  if (TEMP_FAILURE_RETRY(::fcntl(node_file, F_SETLK, &lock)) != 0)
    fail_system("cannot lock this rank's byte of the node's shared memory");
}

struct RankProcess {
  bool has_exited = false;
  pid_t pid = 0;  // in the caller's pid namespace; 0 if the process cannot be seen from there
};

// Only for a rank that is known to have registered.
inline RankProcess find_rank_process(int node_file, int local_index) {
  // Unlike F_GETLK, this also reports a lock of the calling process.
  struct flock lock = {.l_type = F_WRLCK, .l_start = local_index, .l_len = 1};
  if (TEMP_FAILURE_RETRY(::fcntl(node_file, F_OFD_GETLK, &lock)) != 0) return {};
  if (lock.l_type == F_UNLCK) return {.has_exited = true};
  return {.pid = std::max(lock.l_pid, 0)};
}

}  // namespace weft
