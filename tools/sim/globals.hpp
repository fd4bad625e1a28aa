// Gives each rank its own copy of the program's global variables. install() puts a rank's copy at the
// variables' addresses before the rank runs.
#pragma once

#include <vector>

#include "base/types.hpp"
#include "os/descriptor.hpp"

namespace weft::sim {

class Globals : NonMovable {
 public:
  // Every rank starts with what the ranges hold now.
  Globals(const std::vector<MutableBytes>& ranges, int ranks);

  void install(int rank);
  bool overlap(Bytes memory) const;

 private:
  void add(MutableBytes range);
  void map_pages(int rank, bool is_first_time);

  std::vector<MutableBytes> copied_;
  Size copied_size_ = 0;
  std::vector<std::byte> copies_;
  // Large arrays are mapped from a sparse file instead, so a rank pays only for the pages that it uses.
  std::vector<MutableBytes> mapped_;
  Size mapped_size_ = 0;
  os::Descriptor file_;
  // The initial contents of the mapped pages that are not all zeros.
  std::vector<std::pair<std::byte*, std::vector<std::byte>>> first_pages_;
  std::vector<bool> has_run_;
  int installed_ = -1;
};

}  // namespace weft::sim
