// Host memory that is laid out like another buffer, for code that needs an address: a user's function, or an
// algorithm that would otherwise make many small copies to and from a GPU.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "datatype/buffer.hpp"

namespace weft {

class HostCopy : NonMovable {
 public:
  // The copy keeps the alignment and has a margin on each side, since a user's function may read padding.
  explicit HostCopy(const Buffer& of) : original_(of), type_(of.type) {
    const Datatype::Footprint footprint = of.type->footprint(of.count);
    const Size margin = round_up(std::min(std::abs(of.type->extent()), 4 * KiB), cache_line);
    memory_.resize(footprint.size + 2 * margin + cache_line);
    std::byte* base = Buffer::displace(memory_.data(), margin - footprint.first);
    const auto skew = reinterpret_cast<std::uintptr_t>(of.base) - reinterpret_cast<std::uintptr_t>(base);
    buffer_ = {Buffer::displace(base, skew % cache_line), of.count, of.type};
  }

  const Buffer& buffer() const { return buffer_; }
  // From the original, and back to it.
  const Buffer& load() const {
    copy(original_, buffer_, buffer_.size());
    return buffer_;
  }
  void store() const { copy(buffer_, original_, buffer_.size()); }

 private:
  const Buffer original_;
  const TypeRef type_;
  std::vector<std::byte> memory_;
  Buffer buffer_;
};

}  // namespace weft
