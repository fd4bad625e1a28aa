// Learns from the kernel, through userfaultfd, when memory is unmapped, moved or discarded, by any thread or
// system call. No page fault is ever intercepted.
#pragma once

#include <cerrno>
#include <memory>
#include <string>
#include <vector>

#include "base/function_ref.hpp"
#include "base/types.hpp"

namespace weft {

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
  // What this process lacks for start(), as a clause, or else empty. It starts no thread.
  static std::string why_unavailable();

  // Returns `range`, cut where one kernel mapping ends and the next begins. Returns nothing for memory whose
  // pages can change without notice: all but private, anonymous memory.
  std::vector<PageRange> watch(PageRange range);
  // Ends the watch only in the brk heap and static data. Other mappings are watched until they are unmapped.
  void unwatch(PageRange range);

  // True if the parts that watch() returned are still watched, and every change so far will be in the next
  // take_changes(). It asks the kernel, because an unmapping is reported only after another thread may
  // already have reused the address.
  bool are_current(const std::vector<PageRange>& parts) const;
  void take_changes(FunctionRef<void(PageRange)> changed);

 private:
  struct EventReader;

  explicit UnmapWatch(std::uint64_t features);
  bool watch_exactly(PageRange range);
  int query(PageRange range) const;
  bool is_current(PageRange range) const { return query(range) == EINVAL; }
  bool passes_self_test(int events);

  std::shared_ptr<EventReader> reader_;
};

}  // namespace weft
