// Cross-memory attach (CMA): one copy by the kernel between the memory of two processes. A security policy
// can forbid it at any moment, and it cannot reach into another pid namespace. The caller then sends
// messages.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "base/types.hpp"

namespace weft::shm {

// Lets the job's other ranks on this node attach to this process.
void allow_cross_memory_attach();

enum class CopyDirection { read, write };

// Copies between `local` and the memory at `address` in process `pid`. False unless all bytes were copied.
bool copy_across(CopyDirection direction, pid_t pid, MutableBytes local, std::uint64_t address);

}  // namespace weft::shm
