// The kernel's number for this thread. gettid() needs glibc 2.30.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

namespace weft::os {

inline pid_t kernel_thread_id() { return static_cast<pid_t>(::syscall(SYS_gettid)); }

}  // namespace weft::os
