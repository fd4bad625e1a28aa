// The basic types that every layer uses: sizes, spans of bytes and process ids.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace weft {

// Byte counts, element counts and displacements. Signed, because MPI's displacements and extents are.
using Size = std::int64_t;

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

inline constexpr Size KiB = 1024;
inline constexpr Size MiB = 1024 * KiB;
inline constexpr Size GiB = 1024 * MiB;
// That of x86-64, Neoverse and Grace. A longer line holds several of Weft's slots.
inline constexpr Size cache_line = 64;
// Data that different cores write is this far apart. x86-64 fetches its lines in pairs. One build for Arm
// must also suit Apple's lines of 128 bytes and the A64FX's of 256.
#if defined(__aarch64__)
inline constexpr Size interference_size = 256;
#else
inline constexpr Size interference_size = 2 * cache_line;
#endif

// Random, so that separately started jobs have different ids when they connect to each other.
enum class JobId : std::uint32_t {};

// Identifies a process across all jobs.
struct ProcessId {
  JobId job{};
  std::int32_t rank = 0;

  auto operator<=>(const ProcessId&) const = default;
  std::uint64_t key() const {
    return std::uint64_t{static_cast<std::uint32_t>(job)} << 32 | static_cast<std::uint32_t>(rank);
  }
};

template <class T>
Bytes bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

// The value whose bytes start at `from`, which need not be aligned or have been written as a T.
template <class T>
[[gnu::always_inline]] inline T load_unaligned(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

inline Bytes bytes_at(const void* start, Size size) {
  return {static_cast<const std::byte*>(start), static_cast<std::size_t>(size)};
}

inline MutableBytes mutable_bytes_at(void* start, Size size) {
  return {static_cast<std::byte*>(start), static_cast<std::size_t>(size)};
}

constexpr Size divide_up(Size value, Size divisor) { return (value + divisor - 1) / divisor; }
constexpr Size round_up(Size value, Size multiple) { return divide_up(value, multiple) * multiple; }

// A bijective hash of one word.
constexpr std::uint64_t scramble(std::uint64_t word) {
  word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9U;
  word = (word ^ word >> 27) * 0x94d049bb133111ebU;
  return word ^ word >> 31;
}

// A base class that forbids copying and moving, for objects that others point to.
class NonMovable {
 public:
  NonMovable(const NonMovable&) = delete;
  NonMovable& operator=(const NonMovable&) = delete;

 protected:
  NonMovable() = default;
  ~NonMovable() = default;
};

}  // namespace weft
