// A range of addresses, and the way in which the layer ends a test.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace mirror {

// Sums of these wrap around, so one may also be a negative distance.
using Address = std::uintptr_t;

struct Range {
  Address start = 0, end = 0;

  std::size_t size() const { return end - start; }
  bool is_empty() const { return end <= start; }
  bool contains(Range other) const { return start <= other.start && other.end <= end; }
  Range within(Range other) const { return {std::max(start, other.start), std::min(end, other.end)}; }
};

constexpr Range everything{0, UINTPTR_MAX};

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }
inline char* pointer_to(Address address) { return reinterpret_cast<char*>(address); }

[[noreturn]] inline void fail(const std::string& message) {
  std::fprintf(stderr, "cuda mirror: %s\n", message.c_str());
  std::abort();
}

}  // namespace mirror
