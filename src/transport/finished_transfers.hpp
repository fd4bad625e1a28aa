// Transfers that the CPU made at once, but whose Completion may only be called from poll().
#pragma once

#include <utility>
#include <vector>

#include "transport/transport.hpp"

namespace weft {

class FinishedTransfers {
 public:
  bool empty() const { return finished_.empty(); }
  void add(Completion& completion) { finished_.push_back(&completion); }

  // True if there were any.
  bool report() {
    if (empty()) return false;
    // By index, because a completion may start another transfer. One that throws is not told again.
    for (std::size_t i = 0; i < finished_.size(); ++i)
      if (Completion* completion = std::exchange(finished_[i], nullptr)) completion->on_transferred(true);
    finished_.clear();
    return true;
  }

 private:
  std::vector<Completion*> finished_;
};

}  // namespace weft
