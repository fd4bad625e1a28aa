// Independent reads and writes: a rank accesses its own region, with no help from other ranks.
#include <algorithm>
#include <memory>
#include <vector>

#include "datatype/cursor.hpp"
#include "io/access.hpp"

namespace weft::io {
namespace {

// Memory that is not contiguous passes through a buffer of at most this size.
constexpr Size staging_limit = 4 * MiB;
constexpr Size sieve_limit = 1 * MiB;
// Copying a gap of this size costs about as much as another system call.
constexpr Size widest_gap_to_read = 16 * KiB;

// Data sieving for reads: collects nearby runs, and fetches them and their gaps with one read.
class Sieve {
 public:
  Sieve(Storage& storage, const FileRegion& region, Size from, std::byte* packed)
      : storage_(storage), region_(region), pending_{from, 0}, packed_(packed) {}

  void add(Size offset, Size length) {
    if (offset < end_ || offset - end_ > widest_gap_to_read || offset + length - first_ > sieve_limit)
      fetch();
    if (pending_.size == 0) first_ = offset;
    end_ = offset + length;
    pending_.size += length;
  }

  // Reads the collected runs. Returns the region's position up to which data has been read.
  Size fetch() {
    if (!is_at_end_ && pending_.size > 0) {
      const Size got = end_ - first_ == pending_.size
                           ? storage_.read(first_, mutable_bytes_at(packed_, pending_.size))
                           : fetch_with_gaps();
      is_at_end_ = got < pending_.size;
      pending_.from += got;
      packed_ += got;
    }
    pending_.size = 0;
    return pending_.from;
  }

 private:
  Size fetch_with_gaps() {
    image_.resize(std::max(std::ssize(image_), end_ - first_));
    const Size file_end = first_ + storage_.read(first_, mutable_bytes_at(image_.data(), end_ - first_));
    Size got = pending_.size;
    if (file_end < end_) {
      got = 0;
      region_.for_each_run(
          pending_, [&](Size offset, Size length) { got += std::clamp<Size>(file_end - offset, 0, length); });
    }
    region_.gather({pending_.from, got}, image_.data(), first_, packed_);
    return got;
  }

  Storage& storage_;
  const FileRegion& region_;
  FileRegion::Slice pending_;
  std::byte* packed_;
  Size first_ = 0, end_ = 0;
  bool is_at_end_ = false;
  std::vector<std::byte> image_;
};

Size read_packed(Storage& storage, const FileRegion& region, FileRegion::Slice slice, std::byte* packed) {
  Sieve sieve(storage, region, slice.from, packed);
  region.for_each_run(slice, [&](Size offset, Size length) { sieve.add(offset, length); });
  return sieve.fetch() - slice.from;
}

// Writes each run with its own system call. Data sieving (read, modify, write back) would be faster, but
// without locks it would undo concurrent writes to the gaps between the runs.
Size write_packed(Storage& storage, const FileRegion& region, FileRegion::Slice slice,
                  const std::byte* packed) {
  region.for_each_run(slice, [&](Size offset, Size length) {
    storage.write(offset, bytes_at(packed, length));
    packed += length;
  });
  return slice.size;
}

}  // namespace

Size Access::transfer_independently(Storage& storage) const {
  const auto transfer = [&](FileRegion::Slice slice, std::byte* packed) {
    return is_write() ? write_packed(storage, region, slice, packed)
                      : read_packed(storage, region, slice, packed);
  };
  if (const auto run = data.host_bytes()) return transfer(region.all(), run->data());

  const auto staged = std::make_unique_for_overwrite<std::byte[]>(std::min(region.size(), staging_limit));
  Cursor cursor(data);
  while (cursor.offset() < region.size()) {
    const FileRegion::Slice slice{cursor.offset(), std::min(region.size() - cursor.offset(), staging_limit)};
    if (is_write()) cursor.pack(staged.get(), slice.size);
    const Size moved = transfer(slice, staged.get());
    if (!is_write()) cursor.unpack(staged.get(), moved);
    if (moved < slice.size) break;
  }
  return cursor.offset();
}

}  // namespace weft::io
