#include "datatype/cursor.hpp"

#include <memory>

#include "datatype/walk.hpp"
#include "os/processor.hpp"

namespace weft {
namespace {

// Copy kernels for many short runs (contiguous ranges of bytes), which avoid a call of memcpy for each.
// A run of exactly `width` bytes.
template <Size width>
struct ExactCopy {
  void operator()(std::byte* to, const std::byte* from) const { std::memcpy(to, from, width); }
};

// A run of between `width` and twice that many bytes, as two moves that overlap.
template <Size width>
struct OverlappingCopy {
  Size length;
  void operator()(std::byte* to, const std::byte* from) const {
    std::memcpy(to, from, width);
    std::memcpy(to + length - width, from + length - width, width);
  }
};

struct LongCopy {
  Size length;
  void operator()(std::byte* to, const std::byte* from) const { std::memcpy(to, from, length); }
};

// Calls `loop` with the best kernel for runs of `length` > 0 bytes, so that the choice is made once.
template <class Loop>
[[gnu::always_inline]] inline void with_copy_kernel(Size length, Loop loop) {
  if (length == 8) return loop(ExactCopy<8>{});
  if (length == 4) return loop(ExactCopy<4>{});
  if (length > 64) return loop(LongCopy{length});
  if (length > 32) return loop(OverlappingCopy<32>{length});
  if (length > 16) return loop(OverlappingCopy<16>{length});
  if (length == 16) return loop(ExactCopy<16>{});
  if (length > 8) return loop(OverlappingCopy<8>{length});
  if (length > 4) return loop(OverlappingCopy<4>{length});
  if (length > 1) return loop(OverlappingCopy<2>{length});
  loop(ExactCopy<1>{});
}

std::byte* pointer_to(Address address) { return reinterpret_cast<std::byte*>(address); }

// With `ahead` > 0, it prefetches that far ahead in the source.
template <Size ahead = 0>
[[gnu::noinline]] void copy_strided(Address to, Size to_stride, Address from, Size from_stride, Size length,
                                    Size count) {
  // The processor's prefetcher takes some cache lines to find each long run.
  constexpr Size head = 4 * cache_line;
  for (; length >= head && count > 1; --count, to += to_stride, from += from_stride) {
    for (Size at = 0; at < head; at += cache_line) {
      __builtin_prefetch(pointer_to(from + from_stride + at));
      os::prefetch_for_writing(pointer_to(to + to_stride + at));
    }
    std::memcpy(pointer_to(to), pointer_to(from), length);
  }
  with_copy_kernel(length, [=](auto copy_run) mutable {
#pragma GCC unroll 4
    for (; count > 0; --count, to += to_stride, from += from_stride) {
      if constexpr (ahead > 0) __builtin_prefetch(pointer_to(from + ahead));
      copy_run(pointer_to(to), pointer_to(from));
    }
  });
}

enum class Direction { pack, unpack };

template <Direction direction>
class Packer : public Walker<Packer<direction>> {
 public:
  Packer(const std::byte* packed, Size size)
      : packed_(reinterpret_cast<Address>(packed)), end_(packed_ + size) {}

  // The packed bytes of a message are in the sender's cache, and a loop over short runs has too few loads in
  // flight to hide that latency. So unpacking prefetches them, but not beyond their end.
  void runs(Address first, Size length, Size count, Size stride) {
    constexpr Size ahead = 2 * KiB;
    const Size room = static_cast<Size>(end_ - packed_) - ahead;
    Size early = 0;
    if (direction == Direction::unpack && room >= length) {
      early = room >= count * length ? count : room / length;
      copy_strided<ahead>(first, stride, packed_, length, length, early);
    }
    if (early < count)
      move_strided(first + Address(early) * stride, stride, packed_ + early * length, length, length,
                   count - early);
    packed_ += count * length;
  }

  // An array of small structs is copied field by field, 64 structs at a time, so that each field gets the
  // kernel for its length.
  void whole_blocks(const Layout& layout, Address block, Size count) {
    const Parts& parts = *layout.parts;
    if (count < 4 || !parts.nested.empty() || layout.length > 256)
      return Walker<Packer>::whole_blocks(layout, block, count);
    constexpr Size tile = 64;
    for (; count > 0; count -= tile, block += Address(tile) * layout.stride) {
      const Size rows = std::min(count, tile);
      for (std::size_t part = 0; part < parts.positions.size(); ++part)
        move_strided(block + parts.positions[part].offset, layout.stride, packed_ + parts.start_of(part),
                     layout.length, parts[part].length, rows);
      packed_ += rows * layout.length;
    }
  }

  void whole_parts(const Parts& parts, Address block, std::size_t first, std::size_t end) {
    if (!parts.nested.empty()) return Walker<Packer>::whole_parts(parts, block, first, end);
    move_listed(parts, block, first, end, packed_);
    packed_ += parts.start_of(end) - parts.start_of(first);
  }

 private:
  static void move_strided(Address user, Size user_stride, Address packed, Size packed_stride, Size length,
                           Size count) {
    if constexpr (direction == Direction::pack)
      copy_strided(packed, packed_stride, user, user_stride, length, count);
    else
      copy_strided(user, user_stride, packed, packed_stride, length, count);
  }

  template <class Kernel>
  static void move_run(Kernel copy_run, Address user, Address packed) {
    if constexpr (direction == Direction::pack)
      copy_run(pointer_to(packed), pointer_to(user));
    else
      copy_run(pointer_to(user), pointer_to(packed));
  }

  [[gnu::noinline]] static void move_listed(const Parts& parts, Address block, std::size_t first,
                                            std::size_t end, Address packed) {
    const std::span<const Parts::Position> positions = parts.positions.subspan(first, end - first);
    if (const Size length = parts.run_length; length > 0)
      return with_copy_kernel(length, [=](auto copy_run) mutable {
        for (const Parts::Position& position : positions) {
          move_run(copy_run, block + position.offset, packed);
          packed += length;
        }
      });
    Size start = parts.start_of(first);
    packed -= start;
    for (const Parts::Position position : positions) {
      with_copy_kernel(position.end - start,
                       [=](auto copy_run) { move_run(copy_run, block + position.offset, packed + start); });
      start = position.end;
    }
  }

  Address packed_, end_;
};

// Reports runs to `visit`, with adjacent ones joined.
class RunJoiner : public Walker<RunJoiner> {
 public:
  explicit RunJoiner(FunctionRef<void(std::byte*, Size)> visit) : visit_(visit) {}

  void runs(Address first, Size length, Size count, Size stride) {
    for (; count > 0; --count, first += stride) {
      if (first != start_ + length_) {
        flush();
        start_ = first;
      }
      length_ += length;
    }
  }

  void flush() {
    if (length_ > 0) visit_(pointer_to(start_), length_);
    length_ = 0;
  }

 private:
  FunctionRef<void(std::byte*, Size)> visit_;
  Address start_ = 0;
  Size length_ = 0;
};

// Runs of one length at one stride, whose packed bytes follow each other.
struct Runs {
  Address first;
  Size length, count, stride;

  // The runs from the same start that are `piece` <= `length` bytes long.
  Runs cut_to(Size piece) const {
    return piece == length ? *this : Runs{first, piece, length / piece, piece};
  }
};

// The runs from packed byte `byte` on. If that is inside a run, they are only the rest of that run.
Runs runs_at(const Buffer& buffer, Size byte) {
  const BufferLayout whole(buffer);
  Layout layout = *whole;
  for (auto address = reinterpret_cast<Address>(buffer.base);;) {
    const Size block = byte / layout.length;
    address += layout.offset + Address(block) * layout.stride;
    byte %= layout.length;
    if (!layout.parts)
      return {address + byte, layout.length - byte, byte == 0 ? layout.count - block : 1, layout.stride};
    const std::size_t part = layout.parts->part_at(byte);
    byte -= layout.parts->start_of(part);
    layout = (*layout.parts)[part];
  }
}

// Copies up to `limit` packed bytes from `offset` on, and returns how many. They go directly if the runs of
// the two buffers match for long enough to pay for looking them up, and otherwise by packing and unpacking.
Size copy_piece(const Buffer& from, const Buffer& to, Size offset, Size limit) {
  Runs source = runs_at(from, offset), target = runs_at(to, offset);
  const Size length = std::min({source.length, target.length, limit});
  source = source.cut_to(length);
  target = target.cut_to(length);
  const Size count = std::min({source.count, target.count, limit / length});
  if (count * length >= std::min(limit, KiB)) {
    copy_strided(target.first, target.stride, source.first, source.stride, length, count);
    return count * length;
  }
  std::byte staged[8 * KiB];
  const Size size = std::min<Size>(limit, sizeof staged);
  from.copy_out(offset, staged, size);
  to.copy_in(offset, staged, size);
  return size;
}

// Where neither buffer is a run of host memory. A driver does not copy between ranges that overlap.
[[gnu::noinline]] void copy_with_device(const Buffer& from, const Buffer& to, Size size) {
  const bool overlap = from.is_contiguous() && to.is_contiguous() &&
                       std::abs(static_cast<Size>(from.address() - to.address())) < size;
  if (from.device && to.device && !overlap) {
    if (to.is_contiguous())
      return from.device->copy_out_to_device({*BufferLayout(from), from.base, 0, size}, to.address());
    if (from.is_contiguous())
      return to.device->copy_in_from_device({*BufferLayout(to), to.base, 0, size}, from.address());
  }
  const Size piece = overlap ? size : std::min(size, MiB);
  const auto staged = std::make_unique_for_overwrite<std::byte[]>(piece);
  for (Size done = 0; done < size; done += piece) {
    from.copy_out(done, staged.get(), std::min(piece, size - done));
    to.copy_in(done, staged.get(), std::min(piece, size - done));
  }
}

}  // namespace

std::size_t Parts::part_at(Size byte) const {
  if (run_length > 0) return byte / run_length;
  const auto has_ended = [&](const Position& position) { return position.end <= byte; };
  return std::partition_point(positions.begin(), positions.end(), has_ended) - positions.begin();
}

void Buffer::gather(Size offset, std::byte* to, Size length) const {
  assert(offset >= 0 && offset + length <= size());
  if (length == 0) return;
  const BufferLayout layout(*this);
  if (device) return device->copy_out({*layout, base, offset, length}, to);
  Packer<Direction::pack>(to, length).walk(*layout, reinterpret_cast<Address>(base), offset, length);
}

void Buffer::scatter(Size offset, const std::byte* from, Size length) const {
  assert(offset >= 0 && offset + length <= size());
  if (length == 0) return;
  const BufferLayout layout(*this);
  if (device) return device->copy_in({*layout, base, offset, length}, from);
  Packer<Direction::unpack>(from, length).walk(*layout, reinterpret_cast<Address>(base), offset, length);
}

void Cursor::for_each_run(Size size, FunctionRef<void(std::byte*, Size)> visit) {
  if (size == 0) return;
  RunJoiner joiner(visit);
  joiner.walk(*BufferLayout(buffer_), reinterpret_cast<Address>(buffer_.base), offset_, size);
  joiner.flush();
  offset_ += size;
}

MutableBytes Cursor::next_run(Size limit) {
  limit = std::min(limit, remaining());
  if (limit == 0) return {};
  const Runs runs = runs_at(buffer_, offset_);
  const Size length = std::min(limit, runs.length);
  offset_ += length;
  return mutable_bytes_at(pointer_to(runs.first), length);
}

void copy(const Buffer& from, const Buffer& to, Size size) {
  if (size == 0) return;
  const auto source = from.host_bytes(), target = to.host_bytes();
  if (source && target)
    std::memmove(target->data(), source->data(), size);
  else if (source)
    to.copy_in(0, source->data(), size);
  else if (target)
    from.copy_out(0, target->data(), size);
  else if (from.device || to.device)
    copy_with_device(from, to, size);
  else
    for (Size done = 0; done < size;) done += copy_piece(from, to, done, size - done);
}

}  // namespace weft
