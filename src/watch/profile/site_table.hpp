// Finds the site of an MPI call, with its callers. Unwinding takes microseconds, so it is done once for each
// site. It notes where on the stack the return addresses lie, and a later call only compares those words.
#pragma once

#include <unordered_map>

#include "p2p/call_trail.hpp"
#include "watch/profile/record.hpp"
#include "watch/status/call_sites.hpp"

namespace weft::watch {

class SiteTable {
 public:
  explicit SiteTable(RankRecord& record) : record_(record) {}

  SiteId find(const Call& call);                      // which this thread must be in
  SiteId add(const std::vector<std::string>& words);  // a call's name and return addresses

 private:
  struct Frame {
    const void* return_address;
    const void* const* slot;  // null if the address was not found on the stack
  };
  static std::vector<Frame> unwind(const void* site);

  RankRecord& record_;
  Modules modules_;
  std::unordered_multimap<std::uint64_t, std::pair<std::vector<Frame>, SiteId>> stacks_;
  std::unordered_map<std::string_view, SiteId> by_text_;
};

}  // namespace weft::watch
