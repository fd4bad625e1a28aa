// The request behind a collective that is nonblocking or sends messages. It owns the algorithm's coroutine
// frames, transfers and scratch memory, and resumes the algorithm when what it awaits has happened. After an
// error it cancels the transfers, and completes when the last one has ended.
#pragma once

#include <cstdint>
#include <vector>

#include "base/list.hpp"
#include "coll/context.hpp"
#include "p2p/progress.hpp"

namespace weft::coll {

class Execution : public Request, Task {
 public:
  // `active` must outlive the execution. A deferred exception stays in `active`, for the caller to raise.
  Execution(CollectiveTeam& team, ActiveCall& active) : team_(&team), active_(active) {}
  ~Execution() override;

  Context context() { return {*this, *team_}; }
  // Runs the steps that `make` returns, as far as that needs no waiting.
  void start(FunctionRef<Steps(Context)> make) {
    if (team_->endpoint.failures.any()) take_failure();
    steps_ = make(context());
    run();
  }
  // Waits for the end, and throws if that is a failure.
  void wait();
  void run_to_end(FunctionRef<Steps(Context)> make) {
    start(make);
    wait();
  }
  // For a block that has come through the shared segment instead.
  void cancel_receive_from(int rank);

  void describe(WaitRecord& record) const override;

  // Lets the progress thread run the steps. Called before `start`.
  void allow_in_background(bool calls_user_code);

 protected:
  // Prepares an execution that is done for another `start`.
  void reopen();

  // The execution is a whole nonblocking call, so a deferred exception becomes the error of its request.
  bool raises_deferred_ = false;
  // The next start will ask for the same scratch memory in the same order.
  bool keeps_scratch_ = false;

 private:
  friend class Context;
  class Pending;
  struct alignas(16) Scratch {
    Scratch* next;
    Size bytes;
  };
  // What is checked when a transfer is done.
  enum class Check : std::uint8_t {
    error_only,  // any request but a receive that Context started
    exact_size,
    block_size,  // see Context::receive_block
    any_size,    // see Context::receive_up_to
    discarded,   // the data is not wanted, and may be cut off
  };

  void run() override;
  bool may_run_in_background() const override { return may_run_in_background_; }
  [[gnu::cold]] void take_failure();
  bool must_stop() const { return error() || must_fall_back_; }
  void start_receive(const Context& context, int from, const Buffer& into, Check check,
                     Arrival* arrival = nullptr);
  void track(RequestPtr request, Check check, Arrival* arrival = nullptr);
  void inspect(const Request& finished, Check check, Arrival* arrival) noexcept;
  void inspect_message(const ReceiveRequest& receive, Check check, Arrival* arrival);
  void on_finished(Pending& pending);
  void cancel_pending(FunctionRef<bool(const Pending&)> is_chosen);
  void begin_fallback();
  void release();
  Scratch* take_scratch(Size bytes);

  const Ref<CollectiveTeam> team_;
  ActiveCall& active_;
  Steps steps_;
  List<Pending> pending_;
  int pending_count_ = 0;
  int most_pending_ = 0;  // the algorithm resumes when no more than this many are left
  bool is_paused_ = false;
  bool is_nonblocking_ = false;
  bool may_run_in_background_ = false;
  Scratch* scratch_ = nullptr;            // the oldest first
  Scratch** unused_scratch_ = &scratch_;  // the link to the first that this start has not taken

  // See fallback.cpp.
  bool must_fall_back_ = false;
  Fallback fallback_ = nullptr;
  const void* fallback_call_ = nullptr;
  std::vector<const Team*> fall_back_messages_;  // for each such message that the algorithm took, its team
};

}  // namespace weft::coll
