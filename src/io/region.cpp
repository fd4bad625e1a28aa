#include "io/region.hpp"

#include "base/error.hpp"
#include "datatype/cursor.hpp"

namespace weft::io {

FileRegion::FileRegion(const Datatype& tile, Size displacement, Size skip, Size size)
    : tile_(&tile), displacement_(displacement), skip_(skip), size_(size) {
  if (size == 0) return;
  if (tile.size() == 0) fail(ErrorClass::io, "the view's filetype is empty, so {} bytes do not fit", size);
  const __int128_t tiles = (static_cast<__int128_t>(skip) + size - 1) / tile.size() + 1;
  const __int128_t first = static_cast<__int128_t>(displacement) + tile.true_lower_bound();
  const __int128_t last = first + (tiles - 1) * tile.extent();
  // Half the range, so that rounding an offset up to a block cannot overflow.
  constexpr Size limit = INT64_MAX / 2;
  if (skip < 0 || size < 0 || first < 0 || last < 0 || last + tile.true_extent() > limit ||
      first + tile.true_extent() > limit || tiles * tile.size() > limit)
    fail(ErrorClass::arg, "{} bytes at byte {} of the view lie outside the offsets 0 to 2^62", size, skip);
  tiles_ = static_cast<Size>(tiles);
}

Buffer FileRegion::as_buffer(const std::byte* image, Size origin) const {
  return {Buffer::displace(image, displacement_ - origin), tiles_, tile_.get()};
}

Size FileRegion::offset_of(Size position) const {
  assert(position >= 0 && position < size_);
  if (tile_->is_dense()) return displacement_ + tile_->true_lower_bound() + skip_ + position;
  return reinterpret_cast<Size>(Cursor(as_buffer(nullptr, 0), skip_ + position).next_run(1).data());
}

void FileRegion::for_each_run(Slice slice, FunctionRef<void(Size, Size)> visit) const {
  Cursor(as_buffer(nullptr, 0), skip_ + slice.from)
      .for_each_run(slice.size,
                    [&](std::byte* start, Size length) { visit(reinterpret_cast<Size>(start), length); });
}

void FileRegion::gather(Slice slice, const std::byte* image, Size origin, std::byte* packed) const {
  Cursor(as_buffer(image, origin), skip_ + slice.from).pack(packed, slice.size);
}

void FileRegion::scatter(Slice slice, const std::byte* packed, std::byte* image, Size origin) const {
  Cursor(as_buffer(image, origin), skip_ + slice.from).unpack(packed, slice.size);
}

Size FileRegion::size_before(Size offset) const {
  if (size_ == 0 || offset_of(size_ - 1) < offset) return size_;
  Size low = 0, high = size_ - 1;
  while (low < high) {
    const Size middle = low + (high - low) / 2;
    if (offset_of(middle) < offset)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

}  // namespace weft::io
