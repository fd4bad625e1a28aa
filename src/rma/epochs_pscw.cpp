// Post, start, complete and wait. A post and a complete are one message each. A complete needs no flush,
// because the link delivers it after the accesses that it ends.
#include "p2p/endpoint.hpp"
#include "rma/epochs.hpp"

namespace weft::rma {
namespace {

// Removes arrived ranks from both containers, and stops at the first rank that has not arrived.
bool have_all_arrived(std::vector<int>& missing, std::multiset<int>& arrived) {
  for (; !missing.empty(); missing.pop_back()) {
    const auto found = arrived.find(missing.back());
    if (found == arrived.end()) return false;
    arrived.erase(found);
  }
  return true;
}

}  // namespace

std::vector<int> Epochs::ranks_of(const Group& group) const {
  std::vector<int> ranks;
  ranks.reserve(group.size());
  for (int member = 0; member < group.size(); ++member) {
    const std::optional<int> rank = team_.group->rank_of(group.at(member));
    if (!rank) fail(ErrorClass::group, "rank {} of the group is not a member of the window", member);
    ranks.push_back(*rank);
  }
  return ranks;
}

void Epochs::wait_for_all(std::vector<int>& missing, std::multiset<int>& arrived) {
  const Described awaited([&](WaitRecord& record) {
    for (const int rank : missing)
      if (!arrived.contains(rank)) record.needs.push_back({Need::Kind::arrival, &team_, rank});
  });
  team_.endpoint.wait_for_ranks(team_, awaited, [&] { return have_all_arrived(missing, arrived); });
}

void Epochs::post(const Group& origins, bool is_checked) {
  check_not_exposed();
  exposed_to_ = ranks_of(origins);
  if (is_checked)
    for (const int rank : *exposed_to_) signal(peer(rank), Action::post);
}

void Epochs::start(const Group& targets, bool is_checked) {
  check_no_access_epoch();
  check_no_locks();
  std::vector<int> ranks = ranks_of(targets);
  started_ = ranks;
  begin_unfenced();
  for (const int rank : ranks) targets_.at(rank).is_started = true;
  if (is_checked) wait_for_all(ranks, posts_);
}

void Epochs::complete() {
  if (!started_) fail(ErrorClass::rma_sync, "no epoch is open; MPI_Win_start must come first");
  // In a dynamic window, only the target knows whether an access is in range.
  drain(nullptr, memory_.flavor() == Flavor::dynamic ? Reach::target : Reach::origin);
  for (const int rank : *started_) {
    targets_.at(rank).is_started = false;
    signal(peer(rank), Action::complete);
  }
  started_.reset();
  ++epoch_number_;
  origin_engine_.report_errors(nullptr);
}

void Epochs::check_exposed() const {
  if (!exposed_to_) fail(ErrorClass::rma_sync, "no epoch is open; MPI_Win_post must come first");
}

void Epochs::wait() {
  check_exposed();
  wait_for_all(*exposed_to_, completions_);
  exposed_to_.reset();
}

bool Epochs::test() {
  check_exposed();
  if (!team_.endpoint.progress.test([&] { return have_all_arrived(*exposed_to_, completions_); })) {
    team_.endpoint.failures.throw_if_any(team_);
    return false;
  }
  exposed_to_.reset();
  return true;
}

}  // namespace weft::rma
