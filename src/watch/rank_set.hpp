// Ranks as ranges: "0-3,8".
#pragma once

#include <string>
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
  // Exact unless sets that overlap have been joined after travelling.
  Size count() const;
  // False if ranges were left off on the way, so that only their number of ranks is known.
  bool is_whole() const { return omitted_ == 0; }
  const std::vector<Range>& ranges() const { return ranges_; }
  bool operator==(const RankSet&) const = default;

  // "rank 3", "ranks 0,2-3" or "ranks 0,2,4,6,... (5000)".
  std::string words() const;

  // Keeps a bounded number of ranges.
  void put(PackBuffer& packed) const;
  static RankSet take(PackBuffer& packed);

 private:
  std::vector<Range> ranges_;  // in order, with gaps between them
  Size omitted_ = 0;
};

}  // namespace weft::watch
