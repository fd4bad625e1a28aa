// Holds a pending send that the sender's progress thread has copied before the receive is posted. Its
// receiver then need not wake that thread, nor copy by cross-memory attach, which takes twice as long.
#pragma once

#include <atomic>

#include "node/shared_copy.hpp"

namespace weft {

class CopyAheadBuffer {
 public:
  static bool takes(const NodePolicy& policy, Size size) {
    return size >= policy.copy_ahead_min && size <= NodePolicy::copy_ahead_max;
  }
  // `send` is its number at that rank, and not 0.
  static std::uint64_t tag_of(int local_index, std::uint64_t send) { return send << 16 | local_index; }

  bool try_fill(const NodePolicy& policy, std::uint64_t tag, Bytes data) {
    if (std::uint64_t found = empty; !tag_.compare_exchange_strong(found, filling)) return false;
    copy_to_shared(policy, data_, data.data(), std::ssize(data), stores_for(policy, std::ssize(data)));
    tag_.store(tag, std::memory_order_release);
    return true;
  }
  // Null unless it holds that send. The one reader may overwrite the data.
  std::byte* find(std::uint64_t tag) { return tag_.load(std::memory_order_acquire) == tag ? data_ : nullptr; }
  void release() { tag_.store(empty, std::memory_order_release); }

 private:
  static constexpr std::uint64_t empty = 0, filling = 1;

  std::atomic<std::uint64_t> tag_;
  alignas(interference_size) std::byte data_[NodePolicy::copy_ahead_max];
};

}  // namespace weft
