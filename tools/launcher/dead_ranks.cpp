#include "launcher/dead_ranks.hpp"

#include "watch/report/rank_set.hpp"

namespace weft::launcher {

void DeadRanks::handle_message(const Message& message) {
  switch (message.kind) {
    case Kind::started: has_started_ = true; return;
    case Kind::died: return add(decode_ranks(message.data));
    case Kind::node_lost: return on_node_lost(message);
    case Kind::abort_ranks: return on_abort(message);
    case Kind::death:
      if (status_ == 0) status_ = message.value;
      if (!message.data.empty()) console_.say(message.data);
      return;
    default:
      if (message.value > finished_programs_) send_({.kind = Kind::job_over, .value = message.value});
      finished_programs_ = std::max(finished_programs_, message.value);
  }
}

void DeadRanks::add(std::vector<int> ranks) {
  std::erase_if(ranks, [this](int rank) { return !dead_.insert(rank).second; });
  if (!ranks.empty()) send_({.kind = Kind::died, .data = encode_ranks(ranks)});
}

void DeadRanks::on_node_lost(const Message& message) {
  if (!has_started_ || outcome_.is_fatal()) return outcome_.handle_message(message);
  std::vector<int> ranks;
  watch::RankSet living;
  for (int local = 0; local < plan_.placement.ranks_on(message.node); ++local) {
    ranks.push_back(plan_.placement.rank_at(message.node, local));
    if (!dead_.contains(ranks.back())) living.add(ranks.back());
  }
  add(ranks);
  if (status_ == 0) status_ = message.value;
  console_.say(message.data + (living.empty() ? "" : "\n  The job goes on without " + living.words() + "."));
}

// Several ranks of a communicator often abort it, and the user hears of the first.
void DeadRanks::on_abort(const Message& message) {
  std::vector<int> ranks;
  std::string text;
  Decoder decode(message.data);
  decode(ranks);
  decode(text);
  watch::RankSet ended;
  for (const int rank : ranks)
    if (!dead_.contains(rank)) ended.add(rank);
  if (!aborted_.contains(message.rank)) console_.say(text + "\n  That ends only " + ended.words() + ".");
  aborted_.insert(ranks.begin(), ranks.end());
  status_ = message.value;
  send_({.kind = Kind::kill, .data = encode_ranks(ranks)});
}

void DeadRanks::finish() {
  if (std::ssize(dead_) == plan_.placement.rank_count()) outcome_.set_cause(status_, "");
}

}  // namespace weft::launcher
