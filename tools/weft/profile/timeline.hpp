// The samples as the page's timeline shows them, thinned so that the page stays small at any job size.
#pragma once

#include "weft/profile/profile.hpp"

namespace weft::tool::profile {

struct Timeline {
  // page.js has the same numbers.
  enum Phase { absent, computing, communicating, waiting, late };
  struct State {
    Phase phase;
    SiteId site, previous;  // `previous` is no_site inside a call
    int late;               // the rank that is waited for, or no_rank
    auto operator<=>(const State&) const = default;
  };

  Size columns = 0;
  Nanoseconds column_time = 0;
  std::vector<State> states;
  std::vector<int> ranks;
  std::vector<std::vector<int>> rows;  // for each of `ranks`: pairs of an index into `states` and a length
};

Timeline make_timeline(const Profile& profile);

}  // namespace weft::tool::profile
