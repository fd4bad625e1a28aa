#include "io/view.hpp"

#include <algorithm>

#include "base/checked.hpp"
#include "datatype/constructors.hpp"

namespace weft::io {
namespace {

// Summarises the order of a layout's runs, to check a filetype without visiting each run.
struct RunOrder {
  Size first = 0;  // where the first run starts
  Size last = 0;   // where the last run starts
  Size end = 0;    // the greatest end of any run
  Size runs = 0;
  bool decreases = false;
  bool overlaps = false;

  void append(const RunOrder& next) {
    if (runs == 0) {
      *this = next;
      return;
    }
    // A run merges adjacent entries, so overlapping runs may come from repeated entries, which are allowed.
    // Only a run that starts before the previous one's start counts as decreasing.
    decreases = decreases || next.decreases || next.first < last;
    overlaps = overlaps || next.overlaps || next.first < end;
    last = next.last;
    end = std::max(end, next.end);
    runs += next.runs;
  }

  RunOrder moved(Size by) const { return {first + by, last + by, end + by, runs, decreases, overlaps}; }
};

RunOrder order_of(const Layout& layout) {
  RunOrder block{0, 0, layout.length, 1};
  if (layout.parts) {
    block = {};
    for (std::size_t part = 0; part < layout.parts->positions.size(); ++part)
      block.append(order_of((*layout.parts)[part]));
  }
  RunOrder all = block;
  if (layout.count > 1) all.append(block.moved(layout.stride));
  if (layout.count > 2) all.append(block.moved((layout.count - 1) * layout.stride));
  all.runs = block.runs * layout.count;
  return all.moved(layout.offset);
}

RunOrder checked_order(const Datatype& type, const char* role, bool is_writable) {
  if (type.size() == 0) return {};
  if (type.true_lower_bound() < 0)
    fail(ErrorClass::io, "the {} has data at the negative displacement {}", role, type.true_lower_bound());
  const RunOrder order = order_of(type.layout());
  if (order.decreases) fail(ErrorClass::io, "the displacements of the {} decrease; sort its blocks", role);
  if (order.overlaps && is_writable)
    fail(ErrorClass::io, "parts of the {} overlap, which only a file opened with MPI_MODE_RDONLY allows",
         role);
  return order;
}

}  // namespace

FileView::FileView(Size start, const Datatype& elementary, const Datatype& pattern,
                   RepresentationRef stored_as, bool is_writable)
    : displacement(start),
      etype(&elementary),
      filetype(&pattern),
      representation(std::move(stored_as)),
      tile_(representation ? representation->stored_form(pattern) : filetype),
      etype_size_(representation ? representation->measure(elementary, 1).stored : elementary.size()) {
  if (start < 0) fail(ErrorClass::arg, "the displacement is {}; it cannot be negative", start);
  checked_order(elementary, "etype", is_writable);
  const RunOrder order = checked_order(*tile_, "filetype", is_writable);
  runs_per_tile_ = order.runs;
  tile_overlaps_itself_ = order.overlaps;
  if (etype_size_ == 0 ? tile_->size() > 0 : tile_->size() % etype_size_ != 0)
    fail(ErrorClass::arg, "the filetype's {} bytes are no whole number of etypes of {} bytes", tile_->size(),
         etype_size_);
}

Size FileView::etypes_in(Size stored_bytes) const {
  if (stored_bytes == 0) return 0;
  if (etype_size_ == 0 || stored_bytes % etype_size_ != 0)
    fail(ErrorClass::io, "{} bytes are no whole number of the view's etypes of {} bytes", stored_bytes,
         etype_size_);
  return stored_bytes / etype_size_;
}

FileRegion FileView::region(Size offset, Size stored_bytes) const {
  if (offset < 0) fail(ErrorClass::arg, "the offset is {}; it cannot be negative", offset);
  return {*tile_, displacement, checked_multiply(offset, etype_size_), stored_bytes};
}

Size FileView::byte_offset(Size offset) const {
  return tile_->size() == 0 ? displacement : region(offset, 1).offset_of(0);
}

Size FileView::end_offset(Size file_size) const {
  if (tile_->size() == 0 || file_size <= displacement) return 0;
  const Size tiles = tile_->extent() > 0 ? divide_up(file_size - displacement, tile_->extent()) : 1;
  return divide_up(region(0, checked_multiply(tiles, tile_->size())).size_before(file_size), etype_size_);
}

bool FileView::is_monotonic_in(const FileRegion& region) const {
  if (region.size() == 0) return true;
  const bool is_in_one_tile = region.skip() % tile_->size() + region.size() <= tile_->size();
  return !tile_overlaps_itself_ && (is_in_one_tile || tile_->extent() >= tile_->true_extent());
}

Size FileView::runs_in(const FileRegion& region) const {
  if (region.size() == 0) return 0;
  return tile_->is_dense() ? 1 : divide_up(region.size(), tile_->size() / runs_per_tile_);
}

Bytes FileView::description() const {
  if (description_.empty()) serialise(*tile_, description_);
  return description_;
}

}  // namespace weft::io
