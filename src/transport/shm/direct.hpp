// Single-copy access to another rank's memory: a plain copy if that memory is a shared block, and
// cross-memory attach otherwise. The latter can be forbidden at any moment, and then simply declines.
#pragma once

#include <deque>

#include "node/memory.hpp"
#include "transport/transport.hpp"

namespace weft::shm {

class DirectAccess : Pinned {
 public:
  enum class Direction { read, write };

  // What is known of cross-memory attach to one peer.
  enum class Attach : std::uint8_t { untried, works, forbidden };

  DirectAccess(NodeMemory& memory, ProcessId self, bool may_attach)
      : memory_(memory), token_(token_of(self)), may_attach_(may_attach) {}

  bool is_shared(Bytes memory) const;
  std::optional<RemoteKey> expose(Bytes memory);

  // False if the bytes were not all copied.
  bool copy(Direction direction, MutableBytes local, std::uint64_t address, const RemoteKey& key,
            ProcessId peer, Attach& attach);

 private:
  struct CachedBlock {
    Size offset;
    os::Mapping mapping;
  };

  static std::uint64_t token_of(ProcessId process) { return scramble(process.key() + 1); }
  std::byte* map(const SharedBlock& block);

  NodeMemory& memory_;
  const std::uint64_t token_;  // peers read it to make sure that a pid means this process to them too
  const bool may_attach_;
  pid_t pid_ = 0;
  std::deque<CachedBlock> cached_;
};

}  // namespace weft::shm
