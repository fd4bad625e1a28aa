// A set of ranks, stored as ranges such as "0-3,8". Packing keeps a bounded number of ranges, and only counts
// the ranks of the rest.
#pragma once

#include <vector>

#include "comm/pack_buffer.hpp"

namespace weft::watch {

class RankSet {
 public:
  struct Range {
    int first, last;
    bool operator==(const Range&) const = default;
  };

  RankSet() = default;
  explicit RankSet(int rank) : ranges_{{rank, rank}} {}

  void add(int rank) { add({rank, rank}); }
  void add(Range range);
  void add(const RankSet& other);
  RankSet without(const RankSet& other) const;

  bool empty() const { return ranges_.empty(); }
  int first() const { return ranges_.front().first; }
  bool contains(int rank) const;
  // Too high only if incomplete sets that overlap have been joined.
  Size count() const;
  // False if packing has dropped ranges.
  bool is_complete() const { return omitted_ == 0; }
  const std::vector<Range>& ranges() const { return ranges_; }
  bool operator==(const RankSet&) const = default;

  // "rank 3", "ranks 0,2-3" or "ranks 0,2,4,6,... (5000)".
  std::string words() const;

  void put(PackBuffer& packed) const;
  static RankSet take(PackBuffer& packed);

 private:
  std::vector<Range> ranges_;  // in order, with gaps between them
  Size omitted_ = 0;
};

}  // namespace weft::watch
