#include "footprint.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace mirror {
namespace {

constexpr std::size_t least_page_size = 4096;

// A program may give a receive a huge count where it knows that the message is short.
bool is_programs_memory(Range range) {
  if (range.start < least_page_size || range.is_empty()) return false;
  if (range.size() < (1 << 20)) return true;
  const Address first_page = range.start - range.start % ::getpagesize();
  return ::msync(pointer_to(first_page), range.end - first_page, MS_ASYNC) == 0;
}

}  // namespace

std::optional<Extents> Extents::of(MPI_Datatype type) {
  if (!type || type == MPI_DATATYPE_NULL) return std::nullopt;
  Extents found{};
  MPI_Count lower_bound = 0;
  PMPI_Type_get_extent_c(type, &lower_bound, &found.extent);
  PMPI_Type_get_true_extent_c(type, &found.true_lower_bound, &found.true_extent);
  return found;
}

std::optional<Range> Extents::range_of(Address base, MPI_Count count) const {
  if (count == 0 || true_extent == 0) return Range{};
  MPI_Count to_last = 0;
  if (count < 0 || __builtin_mul_overflow(count - 1, extent, &to_last)) return std::nullopt;
  const Address first = base + true_lower_bound;
  return Range{first + std::min<MPI_Count>(to_last, 0),
               first + std::max<MPI_Count>(to_last, 0) + true_extent};
}

void Footprint::add(const void* base, MPI_Count elements_before, MPI_Count bytes_before, MPI_Count count,
                    MPI_Datatype type) {
  if (count == 0 || base == MPI_IN_PLACE || !is_valid_) return;
  std::optional<Range> range;
  if (const std::optional<Extents> extents = Extents::of(type)) {
    const Address first = address_of(base) + static_cast<Address>(elements_before) * extents->extent;
    range = extents->range_of(first + bytes_before, count);
  }
  if (range && range->size() == 0) return;
  is_valid_ = range && is_programs_memory(*range);
  is_valid_ ? blocks_.push_back(*range) : blocks_.clear();
}

std::vector<Range> Footprint::ranges() const {
  std::vector<Range> sorted = blocks_, joined;
  std::sort(sorted.begin(), sorted.end(), [](Range a, Range b) { return a.start < b.start; });
  for (const Range block : sorted) {
    if (joined.empty() || block.start >= joined.back().end + least_page_size)
      joined.push_back(block);
    else
      joined.back().end = std::max(joined.back().end, block.end);
  }
  return joined;
}

}  // namespace mirror
