#include "transport/verbs/budget.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <bit>

#include "os/mapping.hpp"

namespace weft::verbs {
namespace {

// 8 KiB of payload, and a cache line for the frame's head.
constexpr Size full_frame = 8 * KiB + cache_line;

bool halve_counts(Budget& budget, Size least_receives, Size least_sends) {
  if (budget.receive_buffers <= least_receives && budget.send_buffers <= least_sends) return false;
  const auto halve = [](Size& count, Size least) { count = std::min(count, std::max(count / 2, least)); };
  halve(budget.receive_buffers, least_receives);
  halve(budget.send_buffers, least_sends);
  return true;
}

bool halve_frames(Budget& budget, Size least) {
  if (budget.frame_size <= least) return false;
  budget.frame_size = static_cast<Size>(std::bit_floor(static_cast<std::uint64_t>(budget.frame_size / 2)));
  budget.is_tight = true;
  return true;
}

// Makes the one reduction that costs the least speed. False if nothing is left to reduce.
bool shrink_budget(Budget& budget) {
  const Size receives = budget.receive_buffers;
  return halve_counts(budget, receives, std::max<Size>(receives / 4, 8)) || halve_counts(budget, 16, 8) ||
         halve_frames(budget, 2 * KiB) || halve_counts(budget, 6, 4) || halve_frames(budget, 512);
}

}  // namespace

// The sizes are those of mlx5: 64 bytes for a completion, up to as many for a shared receive, and a page of
// doorbells.
Size Budget::bytes() const {
  const Size entry = 64, page = os::page_size();
  const Size queues = round_up(completions * entry, page) + round_up(receive_buffers * entry, page) + page;
  return queues + probe_size + round_up(frame_size * receive_buffers, page) +
         round_up(frame_size * send_buffers, page);
}

Budget Budget::within(std::optional<Size> locked_memory, Size rails, Size receive_buffers) {
  Budget budget{full_frame, receive_buffers, 256};
  const auto fit_completions = [&](Size wanted) {
    const Size least = std::max<Size>(2 * budget.receive_buffers, 64);
    budget.completions = static_cast<Size>(std::bit_ceil<std::uint64_t>(std::max(wanted, least)));
  };
  if (!locked_memory) {
    fit_completions(budget.completions);
    return budget;
  }
  // The rest of the limit is left for the queue pairs and for registering the program's buffers.
  const Size share = *locked_memory / rails, ours = *locked_memory < MiB ? share / 4 * 3 : share / 2;
  const Size completions = std::min(budget.completions, share / KiB);
  do fit_completions(completions);
  while (budget.bytes() > ours && shrink_budget(budget));
  budget.is_tight |= share < 2 * MiB;
  if (share < 64 * MiB) budget.send_depth = budget.is_tight ? 16 : 32;
  return budget;
}

std::optional<Size> raise_locked_memory_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_MEMLOCK, &limit);
  if (static_cast<Size>(limit.rlim_max) < 0) return std::nullopt;
  return static_cast<Size>(limit.rlim_max);
}

}  // namespace weft::verbs
