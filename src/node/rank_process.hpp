// Finds the process of another rank of this node, or finds that it has exited.
//
// A process id that a rank publishes means nothing in another pid namespace. So each rank holds a POSIX
// record lock on the byte of the node's memfd whose offset is its local index. The kernel releases that lock
// when the process exits, does not pass it to a forked child, and names its holder in the namespace of
// whoever asks. Closing any descriptor of the memfd releases the lock too, so a rank must never open a second
// one.
#pragma once

#include <sys/types.h>

namespace weft {

// Takes this rank's lock. It may be called more than once.
void register_rank_process(int node_file, int local_index);

struct RankProcess {
  bool has_exited = false;
  pid_t pid = 0;  // in the caller's pid namespace; 0 if the process cannot be seen from there
};

// Only for a rank that is known to have registered.
RankProcess find_rank_process(int node_file, int local_index);

}  // namespace weft
