// Records which granules of the node's memfd are in use, one bit for each. A granule is the unit of
// allocation. The map lies in shared memory, is all zeros at first, and has no lock, so any rank can release
// what another has claimed.
#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "base/types.hpp"

namespace weft {

class GranuleMap {
 public:
  static constexpr Size capacity = Size{1} << 22;

  // Claims the first `count` consecutive free granules in [from, end), and returns the first one's number.
  std::optional<Size> claim(Size count, Size from, Size end);
  void release(Size first, Size count);

 private:
  // The first granule in [from, end) that is used, or free, as `is_used` says; `end` if there is none.
  Size find(bool is_used, Size from, Size end) const;
  // Claims all of [first, end), or none if another rank was quicker.
  bool try_claim(Size first, Size end);

  std::array<std::atomic<std::uint64_t>, capacity / 64> words_;
};

}  // namespace weft
