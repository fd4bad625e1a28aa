// Memory barriers, which order this core's plain loads and stores as other cores see them.
#pragma once

namespace weft::os {

// True if this processor never lets a load pass an earlier load.
#if defined(__x86_64__)
inline constexpr bool keeps_loads_in_order = true;
#else
inline constexpr bool keeps_loads_in_order = false;
#endif

// No load or store moves across it.
inline void full_barrier() {
#if defined(__x86_64__)
  // As strong as mfence for ordinary memory, and several times quicker.
  asm volatile("lock orq $0, -8(%%rsp)" ::: "memory", "cc");
#else
  __sync_synchronize();
#endif
}

}  // namespace weft::os
