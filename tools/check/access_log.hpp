// The one-sided accesses to one rank's window that no synchronisation orders, for finding conflicts.
#pragma once

#include <map>

#include "check/notes.hpp"

namespace weft::check {

// clang-format off
enum class AccessKind : std::uint32_t { put, get, accumulate, atomic_read };
// clang-format on

struct Access {
  bool is_update() const { return kind == AccessKind::put || kind == AccessKind::accumulate; }

  AccessKind kind;
  TypeSignature unit;        // accumulates to one place must agree on it
  const RemoteCall* remote;  // null if `call` is this rank's
  Call call;
};

// Bytes of a window.
struct Range {
  Size start, end;
};

class AccessLog {
 public:
  struct Conflict {
    const Access& earlier;
    Size byte;
  };

  // Adds the access, unless it conflicts with an earlier one.
  std::optional<Conflict> add(const Access& access, std::span<const Range> ranges);

 private:
  struct Entry {
    Size end;
    Access access;
  };

  std::map<Size, Entry> entries_;  // by their start. They do not overlap: of two that would, the first stays.
};

}  // namespace weft::check
