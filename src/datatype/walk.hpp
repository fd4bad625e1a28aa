// The traversal of a layout, which cuts a range of packed bytes into the largest strided pieces.
#pragma once

#include <algorithm>
#include <vector>

#include "datatype/buffer.hpp"

namespace weft {

// Unsigned, so that a null base with negative displacements is not undefined.
using Address = std::uintptr_t;

// The layout of a whole buffer, made without allocating.
class BufferLayout : NonMovable {
 public:
  explicit BufferLayout(const Buffer& buffer) : element_(buffer.type->layout()), whole_(element_) {
    if (whole_.try_repeat(buffer.count, buffer.type->extent())) return;
    whole_ = {element_.offset, element_.size(), buffer.count, buffer.type->extent(), &parts_};
    element_.offset = 0;
  }

  const Layout& operator*() const { return whole_; }

 private:
  Layout element_, whole_;
  Parts::Position position_{0, element_.size()};
  Parts parts_{{&position_, 1}, {&element_, 1}, 0, element_.parts ? element_.parts->depth + 1 : 1};
};

// `Self` derives from this class and defines `void runs(Address first, Size length, Size count, Size
// stride)`. It may also replace whole_blocks() and whole_parts() with faster versions.
template <class Self>
class Walker {
 public:
  // Visits `size` > 0 packed bytes of `layout`, from byte `from` on.
  void walk(const Layout& layout, Address base, Size from, Size size) {
    assert(from >= 0 && size > 0 && from + size <= layout.size());
    if (is_deep(layout)) [[unlikely]]
      return walk_deep({layout, base, from, size});
    const Size first = from < layout.length ? 0 : from / layout.length;
    const Size inside = from - first * layout.length;
    Address block = base + layout.offset + Address(first) * layout.stride;
    if (inside > 0) {
      const Size head = std::min(size, layout.length - inside);
      walk_inside(layout, block, inside, head);
      size -= head;
      block += layout.stride;
    }
    const Size whole = size < layout.length ? 0 : size / layout.length;
    if (whole > 0) blocks(layout, block, whole);
    if (const Size tail = size - whole * layout.length; tail > 0)
      walk_inside(layout, block + Address(whole) * layout.stride, 0, tail);
  }

 protected:
  // Visits `count` whole blocks of a layout that has parts.
  void whole_blocks(const Layout& layout, Address block, Size count) {
    for (; count > 0; --count, block += layout.stride)
      self().whole_parts(*layout.parts, block, 0, layout.parts->positions.size());
  }

  void whole_parts(const Parts& parts, Address block, std::size_t first, std::size_t end) {
    for (; first < end; ++first) {
      const Layout part = parts[first];
      blocks(part, block + part.offset, part.count);
    }
  }

 private:
  struct PendingRange {
    Layout layout;
    Address base;
    Size from, size;
  };

  // Deeper layouts are not walked by recursion, which must fit the small stack of a thread or a fiber.
  static bool is_deep(const Layout& layout) { return layout.parts && layout.parts->depth > 32; }

  // Walks the outer levels one part at a time, with an explicit stack on the heap.
  [[gnu::noinline]] void walk_deep(const PendingRange& whole) {
    for (std::vector<PendingRange> stack{whole}; !stack.empty();) {
      const auto [layout, base, from, size] = stack.back();
      stack.pop_back();
      if (!is_deep(layout)) {
        walk(layout, base, from, size);
        continue;
      }
      const Parts& parts = *layout.parts;
      const Size inside = from % layout.length;
      const std::size_t part = parts.part_at(inside);
      const Size head = std::min(size, parts.positions[part].end - inside);
      if (head < size) stack.push_back({layout, base, from + head, size - head});
      const Address block = base + layout.offset + Address(from / layout.length) * layout.stride;
      stack.push_back({parts[part], block, inside - parts.start_of(part), head});
    }
  }

  Self& self() { return static_cast<Self&>(*this); }

  void blocks(const Layout& layout, Address block, Size count) {
    if (layout.parts)
      self().whole_blocks(layout, block, count);
    else
      self().runs(block, layout.length, count, layout.stride);
  }

  void walk_inside(const Layout& layout, Address block, Size from, Size size) {
    if (!layout.parts) return self().runs(block + from, size, 1, 0);
    const Parts& parts = *layout.parts;
    std::size_t first = parts.part_at(from);
    const std::size_t last = parts.part_at(from + size);
    const Size inside = from - parts.start_of(first);
    if (first == last) return walk(parts[first], block, inside, size);
    if (inside > 0) {
      walk(parts[first], block, inside, parts.positions[first].end - from);
      ++first;
    }
    self().whole_parts(parts, block, first, last);
    if (const Size tail = from + size - parts.start_of(last); tail > 0) walk(parts[last], block, 0, tail);
  }
};

}  // namespace weft
