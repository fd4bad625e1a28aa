// The simulator's part in --profile and --trace. It reads the ranks' records itself, however the job ends, so
// they send no messages for it and the run is the same as without.
#pragma once

#include <span>

#include "sim/rank.hpp"

namespace weft::sim {

// The recording of ranks that are still running ends at `now`.
void report_profile(const Settings& settings, std::span<const Rank> ranks, os::Nanoseconds now);

// If a profile or trace is wanted, catches SIGTERM and SIGINT. The simulator should then end the job when it
// sees stop_signal(). If a rank computes for a second more, `end_job` is called in a signal handler.
void catch_stop_signals(const Settings& settings, void (*end_job)());
// 0 until one has come.
int stop_signal();

}  // namespace weft::sim
