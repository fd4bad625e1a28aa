// Placements that name a host for each rank: Open MPI's rank files and Hydra's rank maps.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::launcher {

struct RankEntry {
  std::string host;  // a name, or "+nINDEX"
  std::string cpus;  // as CpuDomains::find takes them; empty if the rank is not bound

  bool operator==(const RankEntry&) const = default;
};

// Parses lines of "rank 0=host slot=1:0-2", in any order. The result is by rank.
std::vector<RankEntry> parse_rank_file(std::string_view text, std::string_view file);
std::vector<RankEntry> read_rank_file(const std::string& path);

// Parses "0,0,1" or "(0,2,4)", which stands for 4 ranks on each of 2 hosts from host 0 on.
std::vector<RankEntry> parse_rank_map(std::string_view text);

}  // namespace weft::launcher
