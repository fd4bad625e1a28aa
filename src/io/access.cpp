// An Access's conversions, and its independent transfer: a rank accesses its own region, with no help from
// other ranks.

#include "io/access.hpp"
#include "datatype/cursor.hpp"

namespace weft::io {
namespace {

// Memory that is not contiguous passes through a buffer of at most this size.
constexpr Size staging_limit = 4 * MiB;
// The most of a file that is read, or written through a mapping, at a time.
constexpr Size sieve_limit = 1 * MiB;
constexpr Size stagger_unit = 256 * KiB;

// An estimate, since visiting a short run costs more than copying it.
Size mean_run(const Access& access) {
  return std::max<Size>(1, access.region.size() / access.view->runs_in(access.region));
}

bool is_dense(const Access& access, FileRegion::Slice slice) {
  if (!access.view->is_monotonic_in(access.region)) return false;
  const Size span = access.region.end_of(slice) - access.region.offset_of(slice.from);
  return span > slice.size && are_dense(slice.size / mean_run(access), slice.size, span);
}

// Cuts `slice` into parts. Calls `dense(part, first, end, runs)` for one whose runs are dense between those
// offsets, and `sparse(part)` for any other.
void for_each_part(const Access& access, FileRegion::Slice slice, const auto& dense, const auto& sparse) {
  if (slice.size == 0) return;
  const FileRegion& region = access.region;
  const Size run = mean_run(access);
  if (!are_dense(slice.size / run, slice.size, slice.size) || !access.view->is_monotonic_in(region))
    return sparse(slice);
  while (slice.size > 0) {
    const Size first = region.offset_of(slice.from);
    FileRegion::Slice part = region.slice_until(slice.from, first + sieve_limit);
    part.size = std::min(part.size, slice.size);
    if (is_dense(access, part)) {
      dense(part, first, region.end_of(part), part.size / run);
    } else {
      // Enough runs to make the search for the part's end negligible.
      part.size = std::min(std::max(part.size, 16 * run), slice.size);
      sparse(part);
    }
    slice = {slice.from + part.size, slice.size - part.size};
  }
}

// Data sieving for reads: collects nearby runs, and fetches them and their gaps with one read.
class Sieve {
 public:
  Sieve(Storage& storage, const FileRegion& region, Size from, std::byte* packed)
      : storage_(storage), region_(region), pending_{from, 0}, packed_(packed) {}

  // The region's next `size` bytes lie between the offsets `first` and `end`.
  void add(Size first, Size end, Size size) {
    if (first < end_ || first - end_ > widest_gap || end - first_ > sieve_limit) fetch();
    if (pending_.size == 0) first_ = first;
    end_ = end;
    pending_.size += size;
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
    if (end_ - first_ > capacity_) {
      capacity_ = end_ - first_;
      image_ = std::make_unique_for_overwrite<std::byte[]>(capacity_);
    }
    const Size file_end = first_ + storage_.read(first_, mutable_bytes_at(image_.get(), end_ - first_));
    Size got = pending_.size;
    if (file_end < end_) {
      got = 0;
      region_.for_each_run(
          pending_, [&](Size offset, Size length) { got += std::clamp<Size>(file_end - offset, 0, length); });
    }
    region_.gather({pending_.from, got}, image_.get(), first_, packed_);
    return got;
  }

  Storage& storage_;
  const FileRegion& region_;
  FileRegion::Slice pending_;
  std::byte* packed_;
  Size first_ = 0, end_ = 0;
  bool is_at_end_ = false;
  std::unique_ptr<std::byte[]> image_;
  Size capacity_ = 0;
};

Size read_packed(Storage& storage, const Access& access, FileRegion::Slice slice, std::byte* packed) {
  Sieve sieve(storage, access.region, slice.from, packed);
  for_each_part(
      access, slice,
      [&](FileRegion::Slice part, Size first, Size end, Size) { sieve.add(first, end, part.size); },
      [&](FileRegion::Slice part) {
        access.region.for_each_run(
            part, [&](Size offset, Size length) { sieve.add(offset, offset + length, length); });
      });
  return sieve.fetch() - slice.from;
}

// Never uses data sieving (read, modify, write back), which would undo concurrent writes to the gaps.
Size write_packed(Storage& storage, const Access& access, FileRegion::Slice slice, const std::byte* packed) {
  const FileRegion& region = access.region;
  const auto write_each_run = [&](FileRegion::Slice part) {
    const std::byte* next = packed + (part.from - slice.from);
    region.for_each_run(part, [&](Size offset, Size length) {
      storage.write(offset, bytes_at(std::exchange(next, next + length), length));
    });
  };
  // The file is extended once, because the kernel makes large pages only well before a file's end.
  std::optional<bool> is_mapped;
  const auto prepare_mapping = [&] {
    if (!is_mapped) is_mapped = storage.prepare_mapping(region.end_of(slice), packed[slice.size - 1]);
    return *is_mapped;
  };
  const auto write_mapped = [&](FileRegion::Slice part, Size first, Size end, Size runs) {
    const std::byte* own = packed + (part.from - slice.from);
    const auto store = [&](std::byte* image) { region.scatter(part, own, image, first); };
    if (!prepare_mapping() || !storage.try_write_mapped(first, end, runs, own[part.size - 1], store))
      write_each_run(part);
  };
  Size skipped = storage.first_of(slice.size / stagger_unit) * stagger_unit;
  if (skipped > 0 && !(is_dense(access, slice) && prepare_mapping())) skipped = 0;
  for_each_part(access, {slice.from + skipped, slice.size - skipped}, write_mapped, write_each_run);
  for_each_part(access, {slice.from, skipped}, write_mapped, write_each_run);
  return slice.size;
}

}  // namespace

Size Access::measure() {
  amount_.stored = user_.size();
  if (view->representation) amount_ = view->representation->measure(*user_.type, user_.count);
  return view->etypes_in(amount_.stored);
}

void Access::place_at(Size offset) {
  FileRegion placed = view->region(offset, amount_.stored);
  data = user_;
  if (view->representation && amount_.stored > 0) {
    converted_.resize(amount_.stored);
    if (is_write()) view->representation->encode(user_, converted_.data(), amount_);
    data = Buffer::of_bytes(converted_.data(), amount_.stored);
  }
  region = std::move(placed);
}

Size Access::finish(Size stored_bytes) {
  assert(stored_bytes <= amount_.stored);
  if (!view->representation) return stored_bytes;
  const Representation::Amount whole = view->representation->measure(*user_.type, user_.count, stored_bytes);
  if (!is_write() && whole.elements > 0) view->representation->decode(converted_.data(), user_, whole);
  return whole.native;
}

Size Access::transfer_independently(Storage& storage) const {
  const auto transfer = [&](FileRegion::Slice slice, std::byte* packed) {
    return is_write() ? write_packed(storage, *this, slice, packed)
                      : read_packed(storage, *this, slice, packed);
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
