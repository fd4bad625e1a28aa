// What a nonblocking call polls before each half of its step, so that the segment's functions need not wait.
//
// Steps are published in order, but a rank may publish one while it has yet to read earlier ones, and reads
// them in any order. So each rank keeps the oldest step that it may still read in Segment::oldest_read_by,
// and that tells the writers what they can reuse.
#pragma once

#include "coll/shared/segment.hpp"

namespace weft::coll {

// Holds when this rank can publish a step of up to a data buffer, or else an exchange.
class Room final : public Condition {
 public:
  // A buffer that does not fit at the end of the ring leaves that end unused, so it may take twice its size.
  Room(Segment& segment, const ActiveCall& active, bool is_for_exchange)
      : segment_(segment), active_(active), is_for_exchange_(is_for_exchange), wanted_(segment.all_reached_) {
    if (is_for_exchange) return;
    // BufferRing starts again at its front only if it knows that to be free.
    if (segment.ring_.end() >= segment.next_look_at_readers_) look_at_readers();
    const Size used = segment.ring_.end() - segment.position_of(segment.all_reached_);
    if (Segment::is_before(segment.all_reached_, segment.step_ + 2 - Segment::depth) ||
        used > segment.ring_.capacity - 2 * segment.buffer_capacity)
      wanted_ = segment.step_that_frees_half();
  }

  bool holds() const override {
    if (is_for_exchange_) return !segment_.has_pending_exchange_;
    if (Segment::is_before(segment_.all_reached_, wanted_)) look_at_readers();
    return !Segment::is_before(segment_.all_reached_, wanted_);
  }
  void describe(WaitRecord& record) const override {
    for (int other = 0; other < segment_.size; ++other) {
      const bool is_behind = is_for_exchange_ ? segment_.has_pending_exchange_
                                              : Segment::is_before(segment_.oldest_read_by(other), wanted_);
      if (is_behind && other != segment_.rank)
        record.needs.push_back({Need::Kind::arrival, &segment_.here_, other, active_.sequence});
    }
  }

 private:
  void look_at_readers() const {
    Segment::Step oldest = segment_.step_;
    for (int reader = 0; reader < segment_.size; ++reader)
      if (const Segment::Step step = segment_.oldest_read_by(reader).load(std::memory_order_acquire);
          Segment::is_before(step, oldest))
        oldest = step;
    segment_.all_reached_ = oldest;
    segment_.next_look_at_readers_ = segment_.ring_.end() + BufferRing::least_used;
  }

  Segment& segment_;
  const ActiveCall& active_;
  const bool is_for_exchange_;
  Segment::Step wanted_;  // no rank may still read a step before this
};

// The ranks from `first` to before `end`.
struct Writers {
  int first = 0, end = 0;
};

// Lives from the first half of a step or an exchange to the end of the second. It holds when `writers` have
// published theirs.
class PendingStep final : public Hook<>, public Condition {
 public:
  PendingStep(Segment& segment, Writers writers, bool is_exchange)
      : segment_(segment),
        active_(segment.active()),
        step_(segment.step_),
        missing_(is_exchange ? Writers{1 - segment.rank, 2 - segment.rank} : writers),
        is_exchange_(is_exchange) {
    segment.pending_steps_.push_back(*this);
    if (is_exchange) segment.has_pending_exchange_ = true;
  }
  ~PendingStep() {
    if (is_reading_) {
      segment_.step_ = latest_step_;
      segment_.all_reached_ = all_reached_;
    }
    if (is_exchange_) segment_.has_pending_exchange_ = false;
    unlink();
    const List<PendingStep>& others = segment_.pending_steps_;
    const Segment::Step oldest = others.empty() ? segment_.step_ : others.front().step_;
    std::atomic<Segment::Step>& shown = segment_.oldest_read_by(segment_.rank);
    if (shown.load(std::memory_order_relaxed) == oldest) return;
    shown.store(oldest, std::memory_order_release);
    segment_.wake_all();
  }

  // If the partner publishes a step and no exchange, the collectives mismatch. `begin_reading` reports that.
  bool holds() const override {
    if (is_exchange_) return has_exchanged() || segment_.has_published(missing_.first, step_ + 1);
    while (missing_.first < missing_.end && segment_.has_published(missing_.first, step_)) ++missing_.first;
    return missing_.first == missing_.end;
  }
  void describe(WaitRecord& record) const override {
    for (int writer = missing_.first; writer < missing_.end; ++writer)
      if (is_exchange_ ? !holds() : !segment_.has_published(writer, step_))
        record.needs.push_back({Need::Kind::arrival, &segment_.here_, writer, active_.sequence});
  }
  // Makes this the segment's current step for the rest of its life, in which the call must not pause.
  void begin_reading() {
    is_reading_ = true;
    latest_step_ = std::exchange(segment_.step_, step_);
    all_reached_ = segment_.all_reached_;
    segment_.begin(active_);
    if (!is_exchange_ || has_exchanged()) return;
    segment_.report_other_call(missing_.first, segment_.slot(missing_.first, step_ + 1), Segment::any_total);
    on_other_vector_size({segment_.team_, segment_.here_, missing_.first}, active_);
  }

 private:
  bool has_exchanged() const {
    return segment_.ping_pong_slot(1 - segment_.rank, segment_.exchanges_)
               .step.load(std::memory_order_acquire) == static_cast<std::uint16_t>(segment_.exchanges_);
  }

  Segment& segment_;
  ActiveCall& active_;
  const Segment::Step step_;  // of an exchange, the step before it
  mutable Writers missing_;
  const bool is_exchange_;
  bool is_reading_ = false;
  Segment::Step latest_step_ = 0, all_reached_ = 0;  // the segment's, from before `begin_reading`
};

}  // namespace weft::coll
