// Takes the place of src/os/thread_id.hpp, because the checker's threads are fibers of one thread.
#pragma once

#include "model/checker.hpp"

namespace weft::os {

enum class ThreadId : std::uintptr_t {};
inline constexpr ThreadId no_thread{};

inline ThreadId this_thread_id() { return ThreadId(::model::this_thread() + 1); }

}  // namespace weft::os
