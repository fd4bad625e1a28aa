// Bounds the memory that unexpected messages take at their receiver.
//
// A sender spends credit on each eager message, and gets it back after the message has been received. Every
// sender starts with a small allowance. One that runs out sends an RTS and defers the data. The receiver then
// grants it more credit from one budget, WEFT_UNEXPECTED_LIMIT, so what a receiver buffers does not depend on
// the size of the job.
//
// When the budget is all granted, senders wait for it in order. It comes back in two ways: the credit of
// received messages returns to the budget, and credit that a sender is not using is recalled.
#pragma once

#include "p2p/peers.hpp"
#include "p2p/progress.hpp"

namespace weft {

class FlowControl final : public StallObserver, Task {
 public:
  explicit FlowControl(Endpoint& endpoint);

  // The credit for a message of this size: what it takes in the unexpected queue.
  static constexpr Size cost_of(Size bytes) { return bytes + 128; }

  // The sender's side. Any credit is enough for one more message, so the first never waits for its receiver.
  static bool has_credit(const Peer& to) { return to.credit > 0; }
  bool could_buffer(Size bytes) const { return cost_of(bytes) <= budget_; }
  void on_recall(Peer& from);

  // The receiver's side. A message that used credit has been copied to its receive buffer.
  void on_consumed(Peer& from, Size bytes) {
    owe(from, bytes);
    return_if_due(from);
  }
  // The two steps of that. A CTS between them carries the credit, unless the budget may need it.
  static void owe(Peer& from, Size bytes) { from.owed += cost_of(bytes); }
  void return_if_due(Peer& to) {
    if (to.owed >= to.return_at) [[unlikely]]
      return_credit(to);
  }
  // Leaves the credit to a later poll, so that sending it does not delay the receive that is ending.
  void return_later(Peer& to);
  Size credit_for_cts(Peer& to) { return waiting_.empty() && !to.account.is_written_off ? take_owed(to) : 0; }
  // A message that used credit enters and leaves the unexpected queue.
  static void hold(Peer& from, Size bytes) { from.account.held += cost_of(bytes); }
  static void unhold(Peer& from, Size bytes) { from.account.held -= cost_of(bytes); }
  // The RTS of a deferred message has come. Unless it matched at once, it needs credit until end_deferral.
  void on_deferral(Peer& from, Size bytes, bool is_matched);
  void end_deferral(Peer& from, Size bytes);
  // Grants the sender more, or makes it wait, if the credit on its way will not cover its deferred messages.
  void review(Peer& from);
  void on_release(Peer& from, Size amount);
  void on_failure(Peer& lost);

  // True if a sender waits for credit that may yet come back from another sender.
  bool awaits_recalled_credit() const {
    return !waiting_.empty() && (open_recalls_ > 0 || !recallable_.empty());
  }

 private:
  void on_stall(const Call&, const Waitable&, os::Nanoseconds) override;
  void on_fruitless_tests() override;
  void run() override;

  void return_credit(Peer& to);
  void send_credit(Peer& to);
  Size take_owed(Peer& to);
  void grant(Peer& to, Size wanted);
  void reclaim_owed(Peer& from);
  void update_charge(CreditAccount& account);
  void count_recalls(CreditAccount& account, int change) {
    account.open_recalls += change;
    open_recalls_ += change;
  }
  void serve_waiting();
  void recall(os::Nanoseconds least_age);

  Endpoint& endpoint_;
  const Size budget_;
  Size granted_ = 0;
  int open_recalls_ = 0;
  Peer* owed_later_ = nullptr;
  bool skips_run_ = false;  // the poll that ends a receive also runs the tasks
  List<CreditAccount, WaitingForCredit> waiting_;
  List<CreditAccount, Recallable> recallable_;  // may hold unused grants; sorted by `credited_at`
};

}  // namespace weft
