#include "transport/tcp/poll_set.hpp"

#include <algorithm>

namespace weft::tcp {

void PollSet::wake_by(os::Nanoseconds time) { limit_ = std::clamp<os::Nanoseconds>(time - now_, 0, limit_); }

void PollSet::wait() {
  constexpr os::Nanoseconds usual_lateness = 500 * os::millisecond;
  const timespec timeout{limit_ / os::second, limit_ % os::second};
  ::ppoll(wanted_.data(), wanted_.size(), &timeout, nullptr);

  const os::Nanoseconds reading = clock_.now();
  now_ += std::min(reading - last_reading_, limit_ + usual_lateness);
  last_reading_ = reading;
  limit_ = longest_sleep;

  ready_.clear();
  for (const pollfd& entry : wanted_)
    if (entry.revents != 0) ready_.push_back(entry.fd);
  std::sort(ready_.begin(), ready_.end());
  wanted_.clear();
}

bool PollSet::is_ready(int descriptor) const {
  return std::binary_search(ready_.begin(), ready_.end(), descriptor);
}

}  // namespace weft::tcp
