// Wakes a rank of this node that sleeps. The bell is a datagram socket and not a futex, so that a rank
// can sleep on it and on its network at once.
//
// A sender stores its message and then looks at the receiver's flag with no fence between, because a
// fence would halve the message rate. It can thus miss a flag raised within the same microsecond. The
// sleeper makes up for that: its first sleep after raising the flag is a short one.
#pragma once

#include <sys/un.h>

#include <atomic>

#include "node/wakeup.hpp"
#include "os/descriptor.hpp"

namespace weft {

class Doorbell : Pinned {
 public:
  // One for each rank, in shared memory; all zeros at first.
  struct alignas(cache_line) Post {
    std::atomic<std::uint32_t> asleep;
    std::uint32_t name_size;
    char name[24];  // of the socket, in the abstract namespace
  };

  Doorbell(Post* posts, int own_index) : posts_(posts), own_(posts[own_index]) {}

  void ring_if_asleep(int index) { ring_if_asleep(posts_[index]); }
  void ring_if_asleep(Post& post) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (post.asleep.load(std::memory_order_relaxed)) [[unlikely]]
      ring(post);
  }
  Post& post(int index) { return posts_[index]; }

  // The caller must look for work once more before it sleeps.
  void listen(Wakeup& wakeup);
  void silence();

 private:
  void ring(Post& post);
  int socket();

  Post* posts_;
  Post& own_;
  os::Descriptor socket_;
};

}  // namespace weft
