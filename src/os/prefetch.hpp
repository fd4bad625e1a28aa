// A prefetch that takes ownership of a cache line.
#pragma once

namespace weft::os {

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
