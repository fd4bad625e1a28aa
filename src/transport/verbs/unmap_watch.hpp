// Learns from the kernel, through userfaultfd, when memory is unmapped, moved or discarded, by any thread or
// system call. No page fault is ever intercepted.
#pragma once

#include <cstdint>
#include <memory>

#include "base/function_ref.hpp"
#include "base/types.hpp"

namespace weft::verbs {

// Whole pages.
struct PageRange {
  std::uintptr_t start = 0, end = 0;

  static PageRange around(Bytes memory);
  Size size() const { return static_cast<Size>(end - start); }
  bool contains(const PageRange& other) const { return start <= other.start && other.end <= end; }
  bool overlaps(const PageRange& other) const { return start < other.end && other.start < end; }
};

class UnmapWatch : NonMovable {
 public:
  // Null if the kernel does not offer this or fails a test of it.
  static std::unique_ptr<UnmapWatch> start();

  // False for memory whose pages can change without notice: all but private, anonymous memory.
  bool watch(PageRange range);
  // Ends the watch only in the brk heap and static data. Other mappings are watched until they are unmapped.
  void unwatch(PageRange range);

  // True if `range` is still watched and every change so far will be in the next take_changes(). It asks the
  // kernel, because an unmapping is reported only after another thread may already have reused the address.
  bool is_current(PageRange range) const;
  void take_changes(FunctionRef<void(PageRange)> changed);

 private:
  struct EventReader;

  explicit UnmapWatch(std::shared_ptr<EventReader> reader) : reader_(std::move(reader)) {}
  bool watch_exactly(PageRange range);
  int query(PageRange range) const;
  bool passes_self_test();

  std::shared_ptr<EventReader> reader_;
};

}  // namespace weft::verbs
