#include "sim/globals.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "os/mapping.hpp"

namespace weft::sim {
namespace {

// From this size on, mapping a range is cheaper than copying it out and in at each switch.
constexpr Size least_mapped = 64 * KiB;

}  // namespace

Globals::Globals(const std::vector<MutableBytes>& ranges, int ranks) : has_run_(ranks) {
  for (const MutableBytes range : ranges) add(range);
  copies_.reserve(copied_size_ * ranks);
  for (int rank = 0; rank < ranks; ++rank)
    for (const MutableBytes range : copied_) copies_.insert(copies_.end(), range.begin(), range.end());
  if (mapped_.empty()) return;
  file_ = os::Descriptor(::memfd_create("weft-sim-globals", MFD_CLOEXEC));
  if (!file_ || ::ftruncate(file_.get(), mapped_size_ * ranks) != 0)
    fail_system("cannot make room for {} copies of {} bytes of global variables", ranks, mapped_size_);
}

void Globals::add(MutableBytes range) {
  if (std::ssize(range) < least_mapped + 2 * os::page_size()) {
    copied_.push_back(range);
    copied_size_ += std::ssize(range);
    return;
  }
  const Size page = os::page_size();
  const auto address = reinterpret_cast<Size>(range.data());
  const Size head = round_up(address, page) - address;
  const MutableBytes pages = range.subspan(head, (std::ssize(range) - head) / page * page);
  add(range.first(head));
  add(range.subspan(head + pages.size()));
  mapped_.push_back(pages);
  mapped_size_ += std::ssize(pages);
  const std::vector<std::byte> zeros(page);
  for (std::byte* at = pages.data(); at < pages.data() + pages.size(); at += page)
    if (!std::equal(zeros.begin(), zeros.end(), at))
      first_pages_.emplace_back(at, std::vector(at, at + page));
}

void Globals::install(int rank) {
  if (rank == installed_) return;
  if (installed_ >= 0) {
    std::byte* saved = copies_.data() + installed_ * copied_size_;
    for (const MutableBytes range : copied_) saved = std::copy(range.begin(), range.end(), saved);
  }
  map_pages(rank, !has_run_[rank]);
  const std::byte* saved = copies_.data() + rank * copied_size_;
  for (const MutableBytes range : copied_) {
    std::copy_n(saved, range.size(), range.data());
    saved += range.size();
  }
  has_run_[rank] = true;
  installed_ = rank;
}

void Globals::map_pages(int rank, bool is_first_time) {
  Size offset = rank * mapped_size_;
  for (const MutableBytes pages : mapped_) {
    if (::mmap(pages.data(), pages.size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file_.get(),
               offset) == MAP_FAILED)
      fail_system("cannot map the global variables of rank {}", rank);
    offset += std::ssize(pages);
  }
  if (is_first_time)
    for (const auto& [place, content] : first_pages_) std::copy(content.begin(), content.end(), place);
}

bool Globals::overlap(Bytes memory) const {
  const auto meets = [&](MutableBytes range) {
    return memory.data() < range.data() + range.size() && range.data() < memory.data() + memory.size();
  };
  return std::ranges::any_of(copied_, meets) || std::ranges::any_of(mapped_, meets);
}

}  // namespace weft::sim
