// Remembers, in fixed space, the checks that have been made lately. A loop of calls then pays for one.
#pragma once

#include <array>
#include <utility>

#include "base/types.hpp"

namespace weft::check {

class RecentKeys {
 public:
  // Adds the key that `parts`, which are integers or pointers, make up. False if it was there.
  template <class... Parts>
  bool add(Parts... parts) {
    std::uint64_t key = 1;
    ((key = scramble(key + word_of(parts))), ...);
    return std::exchange(keys_[key % keys_.size()], key) != key;
  }

 private:
  static std::uint64_t word_of(std::uint64_t number) { return number; }
  static std::uint64_t word_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

  std::array<std::uint64_t, 4096> keys_{};
};

}  // namespace weft::check
