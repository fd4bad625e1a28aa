// The profile of some ranks, summed. Its size depends on the program's call sites, not on the job's size.
#pragma once

#include <array>
#include <map>
#include <string>

#include "comm/pack_buffer.hpp"
#include "os/scheduler.hpp"
#include "watch/status/call_sites.hpp"

namespace weft::watch {

struct CallStats {
  void add(const CallStats& other) {
    *this = {calls + other.calls, time + other.time, std::max(longest, other.longest)};
  }

  Size calls = 0;
  os::Nanoseconds time = 0;
  os::Nanoseconds longest = 0;
};

struct ProfileSummary {
  // Up to 64 bytes, 1 KiB, 16 KiB, 256 KiB, 4 MiB, and more.
  static constexpr int size_classes = 6;
  static int size_class(Size bytes);

  void add(const ProfileSummary& other);
  void put(PackBuffer& packed) const;
  static ProfileSummary take(PackBuffer& packed);
  std::string words() const;

  // A rank, and its time inside MPI.
  struct Extreme {
    os::Nanoseconds time;
    Size rank;
    auto operator<=>(const Extreme&) const = default;
  };
  struct Totals {
    Size ranks = 0;
    os::Nanoseconds longest_run = 0, run_time = 0, mpi_time = 0;
    Extreme least{INT64_MAX, 0}, most{-1, 0};
  } totals;
  std::map<std::pair<std::string, std::string>, CallStats> calls;  // by name and site
  std::array<CallStats, size_classes> sizes;
  std::map<int, os::Nanoseconds> awaited;  // time spent waiting for each rank; put() keeps the largest
};

}  // namespace weft::watch
