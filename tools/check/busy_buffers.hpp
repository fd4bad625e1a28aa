// The buffers of all operations that have begun and are not complete. None of them may be changed by the
// program, and one that an operation writes may not overlap any other.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "check/recent_keys.hpp"
#include "check/reporter.hpp"

namespace weft::check {

class BusyBuffers : NonMovable {
 public:
  class Entry;
  // An operation's buffers. They are busy until this is destroyed.
  using Held = std::vector<std::unique_ptr<Entry>>;

  explicit BusyBuffers(const Reporter& reporter) : reporter_(reporter) {}

  // For the operation that `origin` describes and `current` starts. They differ for a persistent request.
  Held hold(std::span<const BufferArgument> buffers, const Call& origin, const Call& current);

  // Takes checksums of the buffers that the operation reads, or with `has_arrived` of all.
  void watch(const Held& held, bool has_arrived = false) const;
  // Takes a checksum of the start of a receive buffer, which holds until a message is matched.
  void watch_until_match(const Held& held) const;
  void check_unchanged(const Held& held, const Call& current) const;

  // Checks the buffer of a receive that has been matched. Returns the receive's call, if that is known.
  std::optional<Call> on_match(const Buffer& into) const;

 private:
  // Sorted by the bit width of the length and then by the start, so that the entries of one width that may
  // reach an address are adjacent.
  using Index = std::multimap<std::pair<int, std::uintptr_t>, Entry*>;

  const Entry* find_overlap(const Index& index, const Entry& entry);
  void check_distinct_elements(const Entry& entry, const Call& current);

  const Reporter& reporter_;
  Index read_, written_;
  RecentKeys checked_;
};

class BusyBuffers::Entry : public BufferArgument, NonMovable {
 public:
  Entry(const BufferArgument& argument, const Call& origin);
  ~Entry() {
    if (index_) index_->erase(position_);
  }

 private:
  friend class BusyBuffers;

  Call call_;
  std::uintptr_t start_, end_;  // of the footprint
  Index* index_ = nullptr;
  Index::iterator position_;
  Size summed_bytes_ = 0;
  std::size_t checksum_ = 0;
  bool is_watched_until_match_ = false;
};

}  // namespace weft::check
