// One collective under way: it owns the algorithm's frames, transfers and scratch memory, and resumes the
// algorithm when its transfers are done. After a failure it cancels them, and ends when the last has.
#pragma once

#include "base/list.hpp"
#include "coll/context.hpp"
#include "p2p/progress.hpp"

namespace weft::coll {

class Execution : public Request, Task {
 public:
  Execution(CollectiveTeam& team, const NumberedCall& turn) : team_(&team), turn_(turn) {}
  ~Execution() override;

  Context context() { return {*this, *team_}; }
  // Goes as far as it can without waiting.
  void start(FunctionRef<Steps(Context)> make);
  // Goes to the end, and throws if that is a failure.
  void run_to_end(FunctionRef<Steps(Context)> make);

  void describe(WaitRecord& record) const override;

 private:
  friend class Context;
  class Pending;
  struct alignas(16) Scratch {
    Scratch* next;
  };

  void run() override;
  bool may_resume() const { return !error() && pending_count_ <= most_pending_; }
  void track(RequestPtr request, bool is_own_receive);
  void inspect(const Request& finished, bool is_own_receive);
  void on_finished(Pending& pending);
  void cancel_pending();
  void release();

  const Ref<CollectiveTeam> team_;
  const NumberedCall turn_;
  Steps steps_;
  List<Pending> pending_;
  int pending_count_ = 0;
  int most_pending_ = 0;  // at which to resume
  bool is_paused_ = false;
  Scratch* scratch_ = nullptr;
};

}  // namespace weft::coll
