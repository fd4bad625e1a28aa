// A bitmap of the bytes that ranks have sent for an aggregator's window. A count of bytes could not find the
// holes, since ranks may write the same bytes, and writing a hole would destroy data outside every view.
#pragma once

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstdint>
#include <vector>

#include "base/types.hpp"

namespace weft::io {

class Coverage {
 public:
  void reset(Size size) {
    size_ = size;
    words_.assign(divide_up(size, 64), 0);
  }

  void mark(Size first, Size length) {
    assert(first >= 0 && length > 0 && first + length <= size_);
    const std::size_t last = first + length - 1, word = std::size_t(first) / 64;
    const std::uint64_t head = all << (first & 63), tail = all >> (63 - last % 64);
    if (word == last / 64) {
      words_[word] |= head & tail;
    } else {
      words_[word] |= head;
      std::fill(&words_[word + 1], &words_[last / 64], all);
      words_[last / 64] |= tail;
    }
  }

  template <class Visit>
  void for_each_run(const Visit& visit) const {
    for (Size first = next(0, 0); first < size_;) {
      const Size end = next(first, all);
      visit(first, end - first);
      first = next(end, 0);
    }
  }

 private:
  static constexpr std::uint64_t all = ~std::uint64_t{0};

  // The index of the first bit, from `from` on, that differs from the bits of `unlike`; `size_` if none does.
  Size next(Size from, std::uint64_t unlike) const {
    std::uint64_t mask = all << (from & 63);
    for (std::size_t word = from / 64; word < words_.size(); ++word, mask = all)
      if (const std::uint64_t found = (words_[word] ^ unlike) & mask)
        return Size(word) * 64 + std::countr_zero(found);
    return size_;
  }

  std::vector<std::uint64_t> words_;
  Size size_ = 0;
};

}  // namespace weft::io
