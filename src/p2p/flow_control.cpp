#include "p2p/flow_control.hpp"

#include "p2p/endpoint.hpp"

namespace weft {
namespace {

// Credit goes back in batches of a quarter of the window, so that its messages cost little even when the
// budget has run out. While a sender waits, the batches are at most this large.
constexpr Size largest_batch_under_demand = 256 * KiB;
// A busy receiver leaves a sender this long to use new credit before recalling it.
constexpr os::Nanoseconds time_to_use_credit = 2 * os::millisecond;

// How much more credit the sender's deferred messages need than is on its way.
Size shortfall(const Peer& sender) {
  const CreditAccount& account = sender.account;
  return account.deferred == 0 ? 0 : account.deferred - (account.window - account.held - sender.owed);
}

void use_small_batches(Peer& sender) {
  sender.return_at = std::min(sender.account.window / 4, largest_batch_under_demand);
}

}  // namespace

FlowControl::FlowControl(Endpoint& endpoint)
    : endpoint_(endpoint), budget_(endpoint.settings.unexpected_limit) {}

void FlowControl::on_recall(Peer& from) {
  const Size unused = std::max<Size>(0, from.credit - from.account.allowance);
  from.credit -= unused;
  endpoint_.peers.send(from, control(MessageKind::release, {}, unused));
}

void FlowControl::on_deferral(Peer& from, Size bytes, bool is_matched) {
  if (!is_matched) from.account.deferred += cost_of(bytes);
  if (shortfall(from) > 0) return review(from);
  // Nothing piles up here, but the window is too small for what the sender has in flight.
  if (waiting_.empty()) grant(from, 2 * cost_of(bytes));
  send_credit(from);
  if (granted_ >= budget_) recall(time_to_use_credit);
}

void FlowControl::end_deferral(Peer& from, Size bytes) {
  from.account.deferred -= cost_of(bytes);
  assert(from.account.deferred >= 0);
  if (from.account.deferred == 0 && waiting_.holds(from.account)) waiting_.remove(from.account);
}

void FlowControl::review(Peer& from) {
  if (shortfall(from) > 0 && !from.failure && !waiting_.holds(from.account)) {
    waiting_.push_back(from.account);
    use_small_batches(from);
    return_if_due(from);
  }
  serve_waiting();
  if (!waiting_.empty()) recall(time_to_use_credit);
}

void FlowControl::on_release(Peer& from, Size amount) {
  CreditAccount& account = from.account;
  if (amount < 0 || amount > account.window) reject_message("credit that it did not have");
  if (account.open_recalls > 0) count_recalls(account, -1);
  account.window -= amount;
  update_charge(account);
  use_small_batches(from);
  return_if_due(from);
  review(from);
}

void FlowControl::on_failure(Peer& lost) {
  if (owed_later_ == &lost) owed_later_ = nullptr;
  CreditAccount& account = lost.account;
  if (waiting_.holds(account)) waiting_.remove(account);
  if (recallable_.holds(account)) recallable_.remove(account);
  count_recalls(account, -account.open_recalls);
  account.is_written_off = true;
  update_charge(account);
  serve_waiting();
}

void FlowControl::on_stall(const Call&, const Waitable&, os::Nanoseconds) {
  if (!waiting_.empty()) recall(0);
}

void FlowControl::on_fruitless_tests() {
  if (!waiting_.empty()) recall(time_to_use_credit);
}

void FlowControl::return_later(Peer& to) {
  if (owed_later_ || !waiting_.empty() || to.owed < to.return_at) return return_if_due(to);
  owed_later_ = &to;
  skips_run_ = true;
  endpoint_.progress.schedule(*this);
}

void FlowControl::run() {
  if (std::exchange(skips_run_, false)) return endpoint_.progress.schedule(*this);
  if (owed_later_) return_if_due(*std::exchange(owed_later_, nullptr));
}

[[gnu::noinline]] void FlowControl::return_credit(Peer& to) {
  const bool others_wait =
      !waiting_.empty() && (&waiting_.front() != &to.account || &waiting_.back() != &to.account);
  if (others_wait || to.account.is_written_off) reclaim_owed(to);
  send_credit(to);
  serve_waiting();
}

void FlowControl::send_credit(Peer& to) {
  to.return_at = to.account.window / 4;
  if (!waiting_.empty()) use_small_batches(to);
  if (const Size amount = take_owed(to)) endpoint_.peers.send(to, control(MessageKind::credit, {}, amount));
}

Size FlowControl::take_owed(Peer& to) {
  CreditAccount& account = to.account;
  if (to.owed == 0 || to.failure) return 0;
  if (account.charged > 0) {
    if (recallable_.holds(account)) recallable_.remove(account);
    recallable_.push_back(account);
    account.credited_at = endpoint_.scheduler.now();
  }
  return std::exchange(to.owed, 0);
}

// Adds to what is owed, as far as the budget goes.
void FlowControl::grant(Peer& to, Size wanted) {
  const Size amount = std::clamp<Size>(budget_ - granted_, 0, wanted);
  to.account.window += amount;
  to.owed += amount;
  to.account.is_written_off = false;
  update_charge(to.account);
}

// Moves what the sender is owed back to the budget, as far as its window exceeds its allowance.
void FlowControl::reclaim_owed(Peer& from) {
  const Size amount = std::clamp<Size>(from.account.window - from.account.allowance, 0, from.owed);
  from.account.window -= amount;
  from.owed -= amount;
  update_charge(from.account);
}

void FlowControl::update_charge(CreditAccount& account) {
  const Size in_use = account.is_written_off ? std::min(account.held, account.window) : account.window;
  const Size charge = std::max<Size>(0, in_use - account.allowance);
  granted_ += charge - std::exchange(account.charged, charge);
}

void FlowControl::serve_waiting() {
  while (!waiting_.empty()) {
    Peer& sender = waiting_.front().peer;
    if (const Size missing = shortfall(sender); missing > 0) {
      if (granted_ >= budget_) return;
      // The window at least doubles, so that a long burst has few pauses.
      grant(sender, std::max(missing, sender.account.window));
    }
    waiting_.pop_front();
    send_credit(sender);
    if (shortfall(sender) <= 0 || sender.failure) continue;
    waiting_.push_back(sender.account);
    use_small_batches(sender);
  }
}

void FlowControl::recall(os::Nanoseconds least_age) {
  if (recallable_.empty()) return;
  const os::Nanoseconds latest = endpoint_.scheduler.now() - least_age;
  while (!recallable_.empty() && recallable_.front().credited_at <= latest) {
    CreditAccount& account = recallable_.pop_front();
    Peer& sender = account.peer;
    if (shortfall(sender) > 0) continue;  // it will use all that it has
    reclaim_owed(sender);
    use_small_batches(sender);
    if (account.charged == 0) continue;
    endpoint_.peers.send(sender, control(MessageKind::recall, {}));
    // A process of another job may have disconnected, and then never answers.
    account.is_written_off = sender.id().job != endpoint_.identity.self.job;
    if (!account.is_written_off) count_recalls(account, 1);
    update_charge(account);
  }
  serve_waiting();
}

}  // namespace weft
