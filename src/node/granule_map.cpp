#include "node/granule_map.hpp"

#include <algorithm>
#include <bit>
#include <cassert>

namespace weft {
namespace {

Size next_word_start(Size granule) { return (granule / 64 + 1) * 64; }

// The bits of [from, end) that lie in the same word as `from`.
std::uint64_t mask_of(Size from, Size end) {
  const Size count = std::min(end, next_word_start(from)) - from;
  return ~std::uint64_t{0} >> (64 - count) << from % 64;
}

}  // namespace

std::optional<Size> GranuleMap::claim(Size count, Size from, Size end) {
  assert(count > 0 && end <= capacity);
  for (Size first = find(false, from, end); count <= end - first; first = find(false, first, end)) {
    if (const Size used = find(true, first, first + count); used < first + count)
      first = used;
    else if (try_claim(first, first + count))
      return first;
  }
  return std::nullopt;
}

void GranuleMap::release(Size first, Size count) {
  for (Size at = first; at < first + count; at = next_word_start(at)) {
    const std::uint64_t mask = mask_of(at, first + count);
    [[maybe_unused]] const std::uint64_t before = words_[at / 64].fetch_and(~mask);
    assert((before & mask) == mask && "a granule is released twice");
  }
}

Size GranuleMap::find(bool is_used, Size from, Size end) const {
  for (Size at = from; at < end; at = next_word_start(at)) {
    const std::uint64_t word = words_[at / 64].load();
    if (const std::uint64_t hits = (is_used ? word : ~word) & mask_of(at, end))
      return at / 64 * 64 + std::countr_zero(hits);
  }
  return end;
}

bool GranuleMap::try_claim(Size first, Size end) {
  for (Size at = first; at < end; at = next_word_start(at)) {
    const std::uint64_t mask = mask_of(at, end);
    std::uint64_t word = words_[at / 64].load();
    do {
      if (word & mask) {
        release(first, at - first);
        return false;
      }
    } while (!words_[at / 64].compare_exchange_weak(word, word | mask));
  }
  return true;
}

}  // namespace weft
