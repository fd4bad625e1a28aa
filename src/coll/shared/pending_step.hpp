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
  Room(Segment& segment, const ActiveCall& active, bool is_for_exchange);

  bool holds() const override;
  void describe(WaitRecord& record) const override;

 private:
  void look_at_readers() const;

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
  PendingStep(Segment& segment, Writers writers, bool is_exchange);
  ~PendingStep();

  bool holds() const override;
  void describe(WaitRecord& record) const override;
  // Makes this the segment's current step for the rest of its life, in which the call must not pause.
  void begin_reading();

 private:
  bool has_exchanged() const;

  Segment& segment_;
  ActiveCall& active_;
  const Segment::Step step_;  // of an exchange, the step before it
  mutable Writers missing_;
  const bool is_exchange_;
  bool is_reading_ = false;
  Segment::Step latest_step_ = 0, all_reached_ = 0;  // the segment's, from before `begin_reading`
};

}  // namespace weft::coll
