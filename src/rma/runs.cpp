#include "rma/runs.hpp"

#include "datatype/cursor.hpp"

namespace weft::rma {
namespace {

void append_run(std::vector<Run>& runs, std::uint64_t address, Size length) {
  if (!runs.empty() && runs.back().length == length) {
    Run& last = runs.back();
    if (last.count == 1) last.stride = static_cast<Size>(address - last.address);
    if (last.address_of(last.count) == address) {
      ++last.count;
      return;
    }
  }
  runs.push_back({address, length});
}

// The common lengths are constants, so that the compiler turns each copy into one move.
template <class Visit>
void for_each_block(Runs runs, const Visit& visit) {
  const auto visit_all = [&](const Run& run, auto length) {
    for (Size i = 0; i < run.count; ++i) visit(pointer_to(run.address_of(i)), length);
  };
  for (const Run& run : runs) {
    if (run.length == 4)
      visit_all(run, std::integral_constant<Size, 4>());
    else if (run.length == 8)
      visit_all(run, std::integral_constant<Size, 8>());
    else
      visit_all(run, run.length);
  }
}

void for_each_slice(Runs runs, FunctionRef<void(const LayoutSlice&, Size packed_offset)> visit) {
  Size offset = 0;
  for (const Run& run : runs) {
    const Layout layout{0, run.length, run.count, run.stride};
    visit({layout, pointer_to(run.address), 0, layout.size()}, offset);
    offset += layout.size();
  }
}

}  // namespace

void cut_into_runs(const Slice& whole, Size element, Size capacity,
                   FunctionRef<void(Runs runs, Size offset, Size size)> emit) {
  // An element is at most two runs, and a fragment whose list is full must still finish its last element.
  const auto most_runs = static_cast<std::size_t>(capacity / 2) / sizeof(Run) - 2;
  const Size most_bytes = capacity / 2 / element * element;
  std::vector<Run> runs;
  Size offset = whole.offset;
  Size size = 0;
  Size limit = most_bytes;

  Cursor(whole.buffer, whole.offset).for_each_run(whole.size, [&](std::byte* start, Size length) {
    for (Size done = 0; done < length;) {
      const Size taken = std::min(length - done, limit - size);
      append_run(runs, address_of(start) + done, taken);
      done += taken;
      size += taken;
      if (runs.size() >= most_runs) limit = round_up(size, element);
      if (size < limit) continue;
      emit(runs, offset, size);
      runs.clear();
      offset += std::exchange(size, 0);
      limit = most_bytes;
    }
  });
  if (size > 0) emit(runs, offset, size);
}

Size size_of(Runs runs) {
  Size size = 0;
  for (const Run& run : runs) size += run.length * run.count;
  return size;
}

void gather(Runs from, Device* device, std::byte* to) {
  if (device)
    return for_each_slice(from, [&](const LayoutSlice& slice, Size at) { device->copy_out(slice, to + at); });
  for_each_block(from, [&](const std::byte* start, auto length) {
    std::memcpy(to, start, length);
    to += length;
  });
}

void scatter(const std::byte* from, Runs to, Device* device) {
  if (device)
    return for_each_slice(to, [&](const LayoutSlice& slice, Size at) { device->copy_in(slice, from + at); });
  for_each_block(to, [&](std::byte* start, auto length) {
    std::memcpy(start, from, length);
    from += length;
  });
}

void swap_if_equal(const Buffer& place, Bytes operands, std::byte* before) {
  const Size size = place.size();
  place.copy_out(0, before, size);
  if (std::memcmp(before, operands.data() + size, size) == 0) place.copy_in(0, operands.data(), size);
}

}  // namespace weft::rma
