// Composes layouts in their simplest form: adjacent runs are joined, strides that continue one another are
// merged, and an evenly spaced index list becomes a stride.
#pragma once

#include <forward_list>
#include <vector>

#include "base/types.hpp"
#include "datatype/layout.hpp"

namespace weft {

// Owns the parts that its results point to. The caller has checked that sizes and bounds fit in 64 bits.
class LayoutBuilder {
 public:
  Layout repeat(Layout, Size count, Size stride);

  void append(const Layout& layout) { append_to(sequence_, layout); }
  // The layout of everything appended, in order.
  Layout finish();

 private:
  struct OwnedParts {
    std::vector<Parts::Position> positions;
    std::vector<Layout> nested;
    Parts parts;
  };

  static void append_to(std::vector<Layout>&, const Layout&);
  Layout as_one_block(const std::vector<Layout>&);

  std::vector<Layout> sequence_;
  std::forward_list<OwnedParts> owned_;
};

}  // namespace weft
