#include "watch/testimony.hpp"

#include <algorithm>

namespace weft::watch {
namespace {

void put_clause(PackBuffer& packed, const Clause& clause) {
  packed.put(clause.size());
  for (const Hope hope : clause) packed.put(hope);
}

Clause take_clause(PackBuffer& packed) {
  Clause clause;
  for (auto left = packed.take<std::size_t>(); left > 0; --left) clause.push_back(packed.take<Hope>());
  return clause;
}

// Begins with every witness stuck, and frees those that a free one could move until no more can be freed.
class Reckoning {
 public:
  explicit Reckoning(const Testimonies& testimonies) {
    for (const auto& [rank, testimony] : testimonies) {
      stuck_.insert(rank);
      still_.insert(rank);
    }
    for (std::size_t freed = 1; freed > 0;) {
      freed = 0;
      for (const auto& [rank, testimony] : testimonies) {
        const bool returns = !hopeless_clause(testimony);
        if (returns) freed += stuck_.erase(rank);
        if (returns || testimony.has_open_background || can_be_met(testimony.background))
          freed += still_.erase(rank);
      }
    }
  }

  const Clause* hopeless_clause(const Testimony& testimony) const {
    for (const Clause& clause : testimony.clauses)
      if (!can_be_met(clause)) return &clause;
    return nullptr;
  }
  bool is_stuck(int rank) const { return stuck_.contains(rank); }
  bool is_still(int rank) const { return still_.contains(rank); }

 private:
  bool can_be_met(const Clause& clause) const {
    return std::any_of(clause.begin(), clause.end(), [&](Hope hope) {
      return !(hope.needs_new_call ? stuck_ : still_).contains(hope.rank);
    });
  }

  std::set<int> stuck_;  // will never return from their call
  std::set<int> still_;  // nor send anything
};

}  // namespace

void Testimony::put(PackBuffer& packed) const {
  packed.put(digest).put(quiet).put(has_open_background).put(is_leaving).put(clauses.size());
  for (const Clause& clause : clauses) put_clause(packed, clause);
  put_clause(packed, background);
}

Testimony Testimony::take(PackBuffer& packed) {
  Testimony testimony;
  testimony.digest = packed.take<std::uint64_t>();
  testimony.quiet = packed.take<os::Nanoseconds>();
  testimony.has_open_background = packed.take<bool>();
  testimony.is_leaving = packed.take<bool>();
  for (auto left = packed.take<std::size_t>(); left > 0; --left)
    testimony.clauses.push_back(take_clause(packed));
  testimony.background = take_clause(packed);
  return testimony;
}

Knot find_knot(Testimonies testimonies, int rank) {
  for (auto& [other, testimony] : testimonies)
    if (testimony.is_leaving && !testimony.clauses.empty() && !testimonies.at(rank).is_leaving)
      testimony.clauses.insert(testimony.clauses.begin(), {{rank, true}});
  const Reckoning reckoning(testimonies);
  Knot knot;
  if (!reckoning.is_stuck(rank)) return knot;
  const auto reason_of = [&](int stuck) -> const Clause& {
    return *reckoning.hopeless_clause(testimonies.at(stuck));
  };

  for (std::vector<int> pending{rank}; !pending.empty();) {
    const int member = pending.back();
    pending.pop_back();
    if (!knot.members.insert(member).second) continue;
    for (const Hope hope : reason_of(member)) pending.push_back(hope.rank);
    if (reckoning.is_still(member))
      for (const Hope hope : testimonies.at(member).background) pending.push_back(hope.rank);
  }

  std::vector<int>& path = knot.cycle;
  while (std::find(path.begin(), path.end(), rank) == path.end()) {
    path.push_back(rank);
    const Clause& reason = reason_of(rank);
    const auto other =
        std::find_if(reason.begin(), reason.end(), [&](Hope hope) { return hope.rank != rank; });
    if (other != reason.end()) rank = other->rank;
  }
  path.erase(path.begin(), std::find(path.begin(), path.end(), rank));
  std::rotate(path.begin(), std::min_element(path.begin(), path.end()), path.end());
  return knot;
}

}  // namespace weft::watch
