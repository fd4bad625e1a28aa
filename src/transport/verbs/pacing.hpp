// How many bytes of reads and writes may be in flight on a lane and on a rail. Both limits follow the time
// that pieces take, since no port says that its path is throttled or that other ranks are using it.
#pragma once

#include <algorithm>
#include <utility>

#include "os/scheduler.hpp"

namespace weft::verbs {

// Long requests hold up the messages behind them, and run out of retries on a busy fabric.
inline constexpr Size largest_piece = 256 * KiB;
// Below this, a second rail costs more than it gains.
inline constexpr Size least_stripe = 32 * KiB;
// The time of a shorter piece is mostly latency.
inline constexpr Size least_timed = 16 * KiB;

// Measures a lane, one piece at a time. A late poll makes a lane look slower and never faster, so the
// estimate rises at once and falls in steps.
class LaneSpeed {
 public:
  // The piece has ended once `end` requests of its queue pair are confirmed.
  void on_started(Size size, bool was_idle, std::uint64_t end, os::Nanoseconds now) {
    if (was_idle) busy_since_ = now;
    busy_bytes_ = size + (was_idle ? 0 : busy_bytes_);
    if (timed_.end == 0) timed_ = {end, busy_bytes_, busy_since_, now};
  }
  bool has_sample(std::uint64_t confirmed) const { return timed_.end != 0 && confirmed >= timed_.end; }
  // Returns how long the timed piece took.
  os::Nanoseconds take_sample(os::Nanoseconds now) {
    rate_ = std::max(double(timed_.bytes) / double(now - timed_.busy_since + 1), rate_ * 3 / 4);
    ++samples_;
    unsampled_bytes_ = 0;
    return now - std::exchange(timed_, {}).started;
  }
  void drop_sample() { timed_ = {}; }
  // The link moves `bytes`. A lane that is too slow to get any of them is measured again now and then.
  void age(Size bytes) { unsampled_bytes_ += bytes; }

  // In bytes a nanosecond; 0 while it is unknown.
  double rate() const { return samples_ >= 2 && unsampled_bytes_ < 64 * MiB ? rate_ : 0; }
  // The lane's share of a transfer, where a lane of rate `fastest` has 1. A factor of 2 may be noise.
  double weight(double fastest) const { return rate() == 0 || 2 * rate() >= fastest ? 1 : rate() / fastest; }
  // The most bytes in flight, beside other lanes. A lane of unknown speed gets few, since it may be slow.
  Size window(double fastest) const { return rate() == 0 ? 2 * least_stripe : Size(MiB * weight(fastest)); }
  bool is_much_slower_than(const LaneSpeed& other) const { return samples_ >= 8 && 4 * rate_ < other.rate_; }

 private:
  struct TimedPiece {
    std::uint64_t end = 0;
    Size bytes = 0;  // from `busy_since` to the end of this piece
    os::Nanoseconds busy_since = 0, started = 0;
  };

  TimedPiece timed_;
  os::Nanoseconds busy_since_ = 0;
  Size busy_bytes_ = 0, unsampled_bytes_ = 0, samples_ = 0;
  double rate_ = 0;
};

// The ranks of a node share `per_port` bytes in flight: enough for the fastest link, and too little to make
// requests time out. Each has an equal part, and takes more only while its pieces end so soon that the port
// cannot have `per_port` bytes queued.
class InFlightLimit {
 public:
  static constexpr Size per_port = 4 * MiB;

  InFlightLimit(Size ranks, Size megabits)
      : part_(std::max(per_port / ranks, largest_piece)),
        drain_time_(per_port * 8 * os::microsecond / std::max<Size>(megabits, 1000)) {}

  Size part() const { return part_; }
  Size at(os::Nanoseconds now) const { return now < raised_until_ ? raised_ : part_; }
  void on_sample(os::Nanoseconds duration, os::Nanoseconds now) {
    raised_ = std::clamp(duration <= drain_time_ ? 2 * at(now) : at(now) / 2, part_, per_port);
    raised_until_ = now + 8 * drain_time_;
  }

 private:
  Size part_, raised_ = 0;
  os::Nanoseconds drain_time_, raised_until_ = 0;
};

}  // namespace weft::verbs
