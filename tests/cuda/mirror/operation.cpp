#include "operation.hpp"

#include "choice.hpp"

namespace mirror {

Address Operation::add(const Footprint& footprint, bool is_writable) {
  const std::vector<Range> ranges = footprint.ranges();
  Mirror& added = mirrors_.emplace_back(Range{ranges.front().start, ranges.back().end}, is_writable);
  for (const Range range : ranges) added.add(range);
  choice.has_mirrored = true;
  return added.shift();
}

void Operation::make_persistent() {
  is_persistent_ = true;
  is_active_ = false;
}

bool Operation::is_active() const {
  const std::lock_guard lock(mutex_);
  return is_active_;
}

void Operation::start() {
  const std::lock_guard lock(mutex_);
  if (is_active_ || !is_persistent_) return;
  is_active_ = true;
  for (Mirror& each : mirrors_) each.copy_in();
}

Range Operation::range_of(int partition, bool is_received) const {
  if (!is_active_ || !partitions_ || partition < 0 || partition >= partitions_->number ||
      mirrors_.front().is_writable() != is_received)
    return {};
  const auto& [base, number, count, extents] = *partitions_;
  return extents.range_of(base + partition * count * extents.extent, count).value_or(Range{});
}

void Operation::mark_ready(int partition) {
  const std::lock_guard lock(mutex_);
  if (const Range range = range_of(partition, false); !range.is_empty()) mirrors_.front().copy_in(range);
}

void Operation::mark_arrived(int partition) {
  const std::lock_guard lock(mutex_);
  if (const Range range = range_of(partition, true); !range.is_empty()) mirrors_.front().copy_back(range);
}

void Operation::complete() {
  const std::lock_guard lock(mutex_);
  if (!is_active_) return;
  is_active_ = false;
  for (Mirror& each : mirrors_) each.copy_back();
  if (!is_persistent_) mirrors_.clear();
}

}  // namespace mirror
