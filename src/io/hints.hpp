// The hints that Weft acts on. Others are ignored, as the standard asks.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "io/lustre.hpp"

namespace weft::io {

using HintList = std::vector<std::pair<std::string, std::string>>;

// Plain data. Rank 0's hints are broadcast, so that all ranks choose the same method and aggregators.
struct Hints {
  Size aggregators = 0;           // cb_nodes; 0 for the default
  Size buffer_size = 0;           // cb_buffer_size
  Size block_size = 0;            // striping_unit
  Size wanted_stripe_count = 0;   // striping_factor
  Size permissions = 0666;        // file_perm
  Size collective_buffering = 1;  // a flag
  Size mapped_writes = 1;         // a flag
  Striping striping;              // what the file has; no hint changes it after the file's creation

  // A value that makes no sense is ignored.
  void update(const HintList&);
  HintList list() const;
  // What an aggregator's windows are aligned to: a block or a stripe, or an equal part of a very large
  // stripe.
  Size alignment() const;
  // The most that an aggregator handles at a time.
  Size largest_window() const { return std::max(alignment(), buffer_size - buffer_size % alignment()); }
};

}  // namespace weft::io
