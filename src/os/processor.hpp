// Memory barriers and prefetches, for which each processor has instructions of its own. A barrier orders this
// core's plain loads and stores as other cores see them.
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

// Starts to take a cache line from the other cores, so that a later store need not wait for that.
inline void prefetch_for_writing(const void* place) {
#if defined(__x86_64__)
  // __builtin_prefetch would only read the line, unless all code were compiled for a newer processor.
  asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(place)));
#else
  __builtin_prefetch(place, 1);
#endif
}

}  // namespace weft::os
