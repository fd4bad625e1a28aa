// The hints that Weft acts on. Others are ignored, as the standard asks.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/types.hpp"

namespace weft::io {

using HintList = std::vector<std::pair<std::string, std::string>>;

// Plain data. Rank 0's hints are broadcast, so that all ranks choose the same method and aggregators.
struct Hints {
  Size aggregators = 0;           // cb_nodes; 0 for the default
  Size buffer_size = 0;           // cb_buffer_size
  Size block_size = 0;            // striping_unit
  Size permissions = 0666;        // file_perm
  Size collective_buffering = 1;  // a flag

  // A value that makes no sense is ignored.
  void update(const HintList&);
  HintList list() const;
  // The most that an aggregator handles at a time: whole blocks, and at least one.
  Size largest_window() const { return std::max(block_size, buffer_size - buffer_size % block_size); }
};

}  // namespace weft::io
