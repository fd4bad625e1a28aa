// Post, start, complete and wait. A post and a completion are one message each, and a completion needs no
// round trip because it travels behind the accesses that it ends.
#include "p2p/endpoint.hpp"
#include "rma/epochs.hpp"

namespace weft::rma {
namespace {

class Arrivals final : public Waitable {
 public:
  Arrivals(const Team& team, const std::vector<int>& missing, const std::multiset<int>& come)
      : team_(team), missing_(missing), come_(come) {}

  void describe(WaitRecord& record) const override {
    for (const int rank : missing_)
      if (!come_.contains(rank)) record.needs.push_back({Need::Kind::arrival, &team_, rank});
  }

 private:
  const Team& team_;
  const std::vector<int>& missing_;
  const std::multiset<int>& come_;
};

// Strikes off those that have come, as far as the first that has not.
bool have_all_come(std::vector<int>& missing, std::multiset<int>& come) {
  for (; !missing.empty(); missing.pop_back()) {
    const auto found = come.find(missing.back());
    if (found == come.end()) return false;
    come.erase(found);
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

void Epochs::wait_for_all(std::vector<int>& missing, std::multiset<int>& come) {
  Endpoint& endpoint = team_.endpoint;
  endpoint.progress.wait_until(Arrivals(team_, missing, come), [&] {
    return have_all_come(missing, come) || (!endpoint.peers.lost().empty() && peer(missing.back()).failure);
  });
  if (!missing.empty()) throw Error(*peer(missing.back()).failure);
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
  drain(nullptr, may_be_refused_ ? Reach::target : Reach::origin);
  for (const int rank : *started_) {
    targets_.at(rank).is_started = false;
    signal(peer(rank), Action::complete);
  }
  started_.reset();
  ++stamp_;
  courier_.report_errors(nullptr);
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
  if (!team_.endpoint.progress.test([&] { return have_all_come(*exposed_to_, completions_); })) {
    if (const Error* failure = peer(exposed_to_->back()).failure.get()) throw Error(*failure);
    return false;
  }
  exposed_to_.reset();
  return true;
}

}  // namespace weft::rma
