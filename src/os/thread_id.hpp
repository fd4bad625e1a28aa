// A thread's identity in one instruction. std::this_thread::get_id is a call into the C library.
#pragma once

#include <pthread.h>

#include <cstdint>

namespace weft::os {

enum class ThreadId : std::uintptr_t {};
inline constexpr ThreadId no_thread{};

// The thread pointer, whose place each processor's ABI fixes.
inline ThreadId this_thread_id() {
  std::uintptr_t pointer = 0;
#if defined(__x86_64__)
  asm("mov %%fs:0, %0" : "=r"(pointer));
#elif defined(__aarch64__)
  asm("mrs %0, tpidr_el0" : "=r"(pointer));
#else
  pointer = ::pthread_self();
#endif
  return ThreadId{pointer};
}

}  // namespace weft::os
