// A strict stand-in for a kernel with pages of 64 KiB, linked into each program by scripts/test-aarch64. It
// reports that size, size, aligns mappings and rounds lengths to it, and ends the process where that kernel
// would return EINVAL.
//
// qemu-user's own option -p crashes the dynamic loader in QEMU 7.2, and has no effect from QEMU 9.0 on.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { page = 64 * 1024 };

long __sysconf(int name);

static uintptr_t rounded_up(uintptr_t number) { return (number + page - 1) / page * page; }

static uintptr_t aligned(const char* call, uintptr_t number) {
  if (number % page == 0) return number;
  fprintf(stderr, "%s was given %#lx, which is no multiple of the page size\n", call, number);
  abort();
}

static int on_pages(long call, const char* name, void* start, size_t size, int argument) {
  return (int)syscall(call, aligned(name, (uintptr_t)start), rounded_up(size), argument);
}

int getpagesize(void) { return page; }
long sysconf(int name) { return name == _SC_PAGESIZE ? page : __sysconf(name); }

int munmap(void* start, size_t size) { return on_pages(SYS_munmap, "munmap", start, size, 0); }
int mprotect(void* start, size_t size, int how) {
  return on_pages(SYS_mprotect, "mprotect", start, size, how);
}
int madvise(void* start, size_t size, int how) { return on_pages(SYS_madvise, "madvise", start, size, how); }
int msync(void* start, size_t size, int how) { return on_pages(SYS_msync, "msync", start, size, how); }

void* mmap(void* hint, size_t size, int protection, int flags, int file, off_t offset) {
  aligned("mmap", offset);
  size = rounded_up(size);
  if (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE))
    return (void*)syscall(SYS_mmap, aligned("mmap", (uintptr_t)hint), size, protection, flags, file, offset);

  const long room = syscall(SYS_mmap, hint, size + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
  if (room == -1) return MAP_FAILED;
  const uintptr_t start = rounded_up(room);
  if (syscall(SYS_mmap, start, size, protection, flags | MAP_FIXED, file, offset) == -1) {
    syscall(SYS_munmap, room, size + page);
    return MAP_FAILED;
  }
  if (start > (uintptr_t)room) syscall(SYS_munmap, room, start - room);
  syscall(SYS_munmap, start + size, room + page - start);
  return (void*)start;
}
