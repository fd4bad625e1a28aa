// Describes what a wait is waiting for, for deadlock detection and reports. A description is made only before
// sleeping, so the fast path pays nothing.
#pragma once

#include <vector>

#include "p2p/team.hpp"

namespace weft {

// One thing that another process must do before the wait can end.
struct Need {
  enum class Kind : std::uint8_t {
    message,    // send a matching message
    receive,    // post a matching receive
    credit,     // post a matching receive, because flow control holds a small message back
    arrival,    // enter the same collective or synchronising call
    release,    // give up a lock
    partition,  // nothing: this process has yet to call MPI_Pready for partition number `bytes`
    service,    // nothing but make progress: the data is on its way
  };

  Kind kind;
  const Team* team = nullptr;
  int rank = any_source;  // in the team
  int tag = any_tag;
  Size bytes = 0;
};

struct WaitRecord {
  std::vector<Need> needs;  // none if the wait does not depend on other processes, or cannot tell
  bool any_suffices = false;
};

class Waitable {
 public:
  virtual void describe(WaitRecord& record) const = 0;

 protected:
  ~Waitable() = default;
};

// For a wait with one need that is known at its start.
class Awaited final : public Waitable {
 public:
  explicit Awaited(const Need& need) : need_(need) {}
  void describe(WaitRecord& record) const override { record.needs.push_back(need_); }

 private:
  Need need_;
};

// For a wait that a function describes.
template <class Describe>
class Described final : public Waitable {
 public:
  explicit Described(Describe function) : function_(function) {}
  void describe(WaitRecord& record) const override { function_(record); }

 private:
  Describe function_;
};

// For a wait that names no rank, so that the deadlock detector never counts it as stuck.
inline const Described needs_no_rank([](WaitRecord&) {});

}  // namespace weft
