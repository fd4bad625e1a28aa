#include "coll/shared/pending_step.hpp"

namespace weft::coll {

void Room::look_at_readers() const {
  Segment::Step oldest = segment_.step_;
  for (int reader = 0; reader < segment_.size; ++reader)
    if (const Segment::Step step = segment_.oldest_read_by(reader).load(std::memory_order_acquire);
        Segment::is_before(step, oldest))
      oldest = step;
  segment_.all_reached_ = oldest;
  segment_.next_look_at_readers_ = segment_.ring_.end() + BufferRing::least_used;
}

void Room::describe(WaitRecord& record) const {
  for (int other = 0; other < segment_.size; ++other) {
    const bool is_behind = is_for_exchange_ ? segment_.has_pending_exchange_
                                            : Segment::is_before(segment_.oldest_read_by(other), wanted_);
    if (is_behind && other != segment_.rank)
      record.needs.push_back({Need::Kind::arrival, &segment_.here_, other, active_.sequence});
  }
}

void PendingStep::describe(WaitRecord& record) const {
  for (int writer = missing_.first; writer < missing_.end; ++writer)
    if (is_exchange_ ? !holds() : !segment_.has_published(writer, step_))
      record.needs.push_back({Need::Kind::arrival, &segment_.here_, writer, active_.sequence});
}

}  // namespace weft::coll
