// The error messages for an access that is outside its window.
#pragma once

#include "p2p/team.hpp"
#include "rma/wire.hpp"

namespace weft::rma {

// For a dynamic window.
Error unattached(const Team& team, int target, const RangeError& access);

// For any other window. The access touches `length` bytes, from `first` bytes after the displacement.
[[noreturn]] void fail_outside(const Team& team, int target, const MemoryInfo& window, Action action,
                               Size displacement, Size first, Size length);

}  // namespace weft::rma
