// A strict double of a Lustre client, for the one file that rank 0 opens. It follows lustre_user.h,
// ll_lov_setstripe and lov_getstripe, and builds layouts byte by byte, so that it shares no struct with Weft.
#pragma once

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "mpi/harness.hpp"

namespace lustre {

constexpr std::uint32_t v1 = 0x0BD10BD0, v3 = 0x0BD30BD0, comp_v1 = 0x0BD60BD0, foreign = 0x0BD70BD0;
constexpr std::uint32_t raid0 = 1, mdt = 0x100, instantiated = 0x10, extension = 0x40;
constexpr std::uint16_t targets = 8, all_targets = 0xffff;
constexpr std::uint64_t end_of_file = UINT64_MAX;

template <class T>
void put(std::string& bytes, std::size_t at, T value) {
  std::memcpy(&bytes[at], &value, sizeof value);
}

template <class T>
T get(const void* bytes, std::size_t at) {
  T value;
  std::memcpy(&value, static_cast<const char*>(bytes) + at, sizeof value);
  return value;
}

inline std::string plain(std::uint32_t size, std::uint16_t count, std::uint32_t magic = v1,
                         std::uint32_t pattern = raid0, bool has_objects = true) {
  std::string bytes((magic == v3 ? 48 : 32) + (has_objects ? 24 * count : 0), '\x55');
  put(bytes, 0, magic);
  put(bytes, 4, pattern);
  put(bytes, 24, size);
  put(bytes, 28, count);
  return bytes;
}

struct Component {
  std::uint64_t start, end;
  std::uint32_t flags;
  std::string layout;
};

inline std::string composite(const std::vector<Component>& components) {
  std::string bytes(32 + 48 * components.size(), 0);
  put(bytes, 0, comp_v1);
  put(bytes, 14, static_cast<std::uint16_t>(components.size()));
  for (std::size_t at = 32; const Component& component : components) {
    put(bytes, at + 4, component.flags);
    put(bytes, at + 8, component.start);
    put(bytes, at + 16, component.end);
    put(bytes, at + 24, static_cast<std::uint32_t>(bytes.size()));
    put(bytes, at + 28, static_cast<std::uint32_t>(component.layout.size()));
    bytes += component.layout;
    at += 48;
  }
  put(bytes, 4, static_cast<std::uint32_t>(bytes.size()));
  return bytes;
}

inline struct Client {
  bool is_mounted = true;
  bool knows_composite_layouts = true;
  int set_error = 0, get_error = 0;
  std::string default_layout = plain(1 << 20, 1);
  std::string layout;  // empty while its creation is delayed
  int delayed = -1;    // the descriptor that was opened so
  std::vector<std::pair<off_t, std::size_t>> writes;
} client;

inline int failure(int number) { return errno = number, -1; }

inline int set_stripe(void* request) {
  CHECK(get<std::uint32_t>(request, 0) == v1 && get<std::uint32_t>(request, 4) <= raid0);
  CHECK_EQ(get<std::uint16_t>(request, 30), 0xffff);  // or all files would start on one target
  const auto size = get<std::uint32_t>(request, 24);
  const auto count = get<std::uint16_t>(request, 28);
  if (client.set_error != 0) return failure(client.set_error);
  if (!client.layout.empty()) return failure(EEXIST);
  if (size % 65536 != 0 || (count > 2000 && count != all_targets)) return failure(EINVAL);
  client.layout = plain(size ? size : 1 << 20, count ? std::min(count, targets) : 1);
  std::memcpy(request, client.layout.data(), 32);
  return 0;
}

inline int get_stripe(void* reply) {
  if (client.get_error != 0) return failure(client.get_error);
  if (client.layout.empty()) return failure(ENODATA);
  const auto magic = get<std::uint32_t>(reply, 0);
  if (magic == v1 || magic == v3) {
    CHECK(get<std::uint32_t>(client.layout.data(), 0) != comp_v1);  // the reply would be one component
    if (get<std::uint16_t>(reply, 28) < get<std::uint16_t>(client.layout.data(), 28))
      return failure(EOVERFLOW);
  } else if (!client.knows_composite_layouts) {
    return failure(EINVAL);
  }
  std::memcpy(reply, client.layout.data(), client.layout.size());
  return 0;
}

inline int report_type(long result, struct statfs* facts) {
  if (client.is_mounted) facts->f_type = 0x0BD00BD0;
  return static_cast<int>(result);
}

}  // namespace lustre

#pragma GCC visibility push(default)
// NOLINTBEGIN(misc-definitions-in-headers)

extern "C" int statfs(const char* path, struct statfs* facts) noexcept {
  return lustre::report_type(syscall(SYS_statfs, path, facts), facts);
}

extern "C" int fstatfs(int file, struct statfs* facts) noexcept {
  return lustre::report_type(syscall(SYS_fstatfs, file, facts), facts);
}

extern "C" int open(const char* path, int flags, ...) {
  using lustre::client;
  va_list rest;
  va_start(rest, flags);
  const unsigned permissions = flags & O_CREAT ? va_arg(rest, unsigned) : 0;
  va_end(rest);
  const bool is_ours = std::string_view(path).find("weft-test-io") != std::string_view::npos;
  const bool delays = (flags & (O_NOCTTY | O_ASYNC)) == (O_NOCTTY | O_ASYNC);
  // While a descriptor is open, the client does not ask the server again.
  const bool reuses_handle = client.delayed >= 0 && fcntl(client.delayed, F_GETFD) >= 0;
  const auto file = static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, permissions));
  if (!is_ours || file < 0) return file;
  CHECK(client.is_mounted || !delays);
  if (delays) client.delayed = file;
  if (!delays && !reuses_handle && client.layout.empty()) client.layout = client.default_layout;
  return file;
}

extern "C" int ioctl(int file, unsigned long command, ...) noexcept {
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  if (_IOC_TYPE(command) != 'f') return static_cast<int>(syscall(SYS_ioctl, file, command, argument));
  CHECK(lustre::client.is_mounted && test::rank == 0);
  if (command == 0x4008669A) return lustre::set_stripe(argument);
  if (command == 0x4008669B) return lustre::get_stripe(argument);
  return lustre::failure(ENOTTY);
}

extern "C" ssize_t pwrite(int file, const void* data, std::size_t size, off_t offset) {
  if (lustre::client.layout.empty()) return lustre::failure(EBADF);
  lustre::client.writes.emplace_back(offset, size);
  return syscall(SYS_pwrite64, file, data, size, offset);
}

// NOLINTEND(misc-definitions-in-headers)
#pragma GCC visibility pop
