#include "launcher/outcome.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace weft::launcher {

void Outcome::handle_message(const Message& message) {
  switch (message.kind) {
    case Kind::initialized: most_inits_ = std::max(most_inits_, message.value); return check_init_counts();
    case Kind::exited:
      if (message.value >= fewest_inits_) return;
      fewest_inits_ = message.value;
      rank_with_fewest_inits_ = message.rank;
      return check_init_counts();
    case Kind::failed_late:
      if (!cause_ && !late_) late_ = {message.value, message.data};
      return;
    case Kind::aborted:
      if (cause_) return;
      set_cause(message.value, message.data);
      cause_is_abort_ = true;
      return;
    default:
      // A peer can notice a death and abort before the dead rank's agent has reported it.
      if (std::exchange(cause_is_abort_, false)) cause_.reset();
      return set_cause(message.value, message.data);
  }
}

void Outcome::check_init_counts() {
  if (fewest_inits_ < most_inits_)
    set_cause(1, fmt::format("{} exited without calling MPI_Init, which other ranks have called",
                             plan_.describe(rank_with_fewest_inits_)));
}

void Outcome::set_cause(int status, std::string text) {
  if (!cause_) cause_ = {status, std::move(text)};
}

void Outcome::blame_signal(std::string text) {
  if (!cause_ && !signal_) signal_ = std::move(text);
}

int Outcome::exit_status() const { return late_ ? late_->status : cause_ ? cause_->status : 0; }

std::vector<std::string> Outcome::explanation() const {
  if (signal_ && exit_status() != 0) return {*signal_};
  std::vector<std::string> lines;
  for (const auto& failure : {late_, cause_})
    if (failure && !failure->text.empty()) lines.push_back(failure->text);
  return lines;
}

}  // namespace weft::launcher
