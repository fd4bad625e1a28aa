// Composes layouts in their simplest form: adjacent runs are joined, strides that continue one another are
// merged, and an evenly spaced index list becomes a stride.
#include "datatype/builder.hpp"

#include <algorithm>

namespace weft {
namespace {

// A layout of at most this many runs is flattened into its parent, where they can join their neighbours.
constexpr Size max_flattened_runs = 4;

Layout shifted(Layout layout, Size distance) {
  layout.offset += distance;
  return layout;
}

bool have_same_shape(const Layout& a, const Layout& b) {
  return a.length == b.length && a.count == b.count && a.stride == b.stride && a.parts == b.parts;
}

bool is_evenly_spaced(const std::vector<Layout>& list) {
  const Size step = list[1].offset - list[0].offset;
  return std::adjacent_find(list.begin(), list.end(), [&](const Layout& a, const Layout& b) {
           return !have_same_shape(a, b) || b.offset - a.offset != step;
         }) == list.end();
}

}  // namespace

Layout LayoutBuilder::repeat(Layout layout, Size count, Size stride) {
  if (count == 0 || layout.size() == 0) return {};
  if (layout.try_repeat(count, stride)) return layout;
  std::vector<Layout> inside;
  append_to(inside, layout);
  Layout block = as_one_block(inside);
  block.try_repeat(count, stride);
  return block;
}

void LayoutBuilder::append_to(std::vector<Layout>& list, const Layout& layout) {
  if (layout.size() == 0) return;
  if (layout.is_run()) {
    if (!list.empty() && list.back().is_run() && list.back().offset + list.back().length == layout.offset)
      list.back().length += layout.length;
    else
      list.push_back(layout);
  } else if (!layout.parts && layout.count <= max_flattened_runs) {
    for (Size block = 0; block < layout.count; ++block)
      append_to(list, {layout.offset + block * layout.stride, layout.length});
  } else if (layout.count == 1 && layout.parts->nested.empty() &&
             std::ssize(layout.parts->positions) <= max_flattened_runs) {
    for (std::size_t part = 0; part < layout.parts->positions.size(); ++part)
      append_to(list, shifted((*layout.parts)[part], layout.offset));
  } else {
    list.push_back(layout);
  }
}

Layout LayoutBuilder::finish() {
  const std::vector<Layout> list = std::exchange(sequence_, {});
  if (list.empty()) return {};
  if (list.size() == 1) return list[0];
  if (is_evenly_spaced(list)) return repeat(list[0], std::ssize(list), list[1].offset - list[0].offset);
  return as_one_block(list);
}

Layout LayoutBuilder::as_one_block(const std::vector<Layout>& list) {
  const Layout& first = list.front();
  const bool is_flat = std::ranges::all_of(list, &Layout::is_run);
  OwnedParts& owned = owned_.emplace_front();
  owned.positions.reserve(list.size());
  Size size = 0, depth = 1;
  Size run_length = is_flat ? first.length : 0;
  for (const Layout& part : list) {
    size += part.size();
    owned.positions.push_back({part.offset - first.offset, size});
    if (!is_flat) owned.nested.push_back(shifted(part, -first.offset));
    if (part.parts) depth = std::max(depth, part.parts->depth + 1);
    if (part.length != run_length) run_length = 0;
  }
  owned.parts = {owned.positions, owned.nested, run_length, depth};
  return {first.offset, size, 1, 0, &owned.parts};
}

}  // namespace weft
