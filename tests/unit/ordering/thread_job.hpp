// A job on one node whose ranks are threads, each with a whole engine of its own.
//
// The thread sanitizer reports two accesses that no release and acquire order, even where this processor
// keeps them in order. It tells locations by their addresses, so here all ranks map a block of the node's
// memory at the same one. It does not see fences, nor what a stale load of an atomic would do; tests/model
// checks those.
#pragma once

#include <functional>

#include "runtime/process.hpp"

namespace weft::ordering {

// `tuning` is added to WEFT_NODE_TUNING. The policy is `generic`, as on Arm.
void run_job(int ranks, const std::string& tuning, const std::function<void(Process&)>& program);

}  // namespace weft::ordering
