// Where the time of some ranks went. Its size depends on the program, and not on the number of ranks.
#pragma once

#include <array>
#include <map>
#include <string>

#include "comm/pack_buffer.hpp"
#include "os/scheduler.hpp"
#include "watch/record/sites.hpp"

namespace weft::watch {

struct Tally {
  void add(const Tally& other) {
    *this = {calls + other.calls, time + other.time, std::max(longest, other.longest)};
  }

  Size calls = 0;
  os::Nanoseconds time = 0;
  os::Nanoseconds longest = 0;
};

struct Account {
  // Up to 64 bytes, 1 KiB, 16 KiB, 256 KiB, 4 MiB, and more.
  static constexpr int size_classes = 6;
  static int size_class(Size bytes);

  void add_rank(int rank, os::Nanoseconds lifetime, os::Nanoseconds inside);
  void add(const Account& other);
  void put(PackBuffer& packed) const;
  static Account take(PackBuffer& packed);
  std::string words() const;

  // A rank, and its time inside MPI.
  struct Extreme {
    os::Nanoseconds time;
    Size rank;
    auto operator<=>(const Extreme&) const = default;
  };
  struct Totals {
    Size ranks = 0;
    os::Nanoseconds longest_life = 0, life = 0, inside = 0;
    Extreme least{INT64_MAX, 0}, most{-1, 0};
  } totals;
  std::map<std::pair<std::string, std::string>, Tally> calls;  // by name and site
  std::array<Tally, size_classes> sizes;
  std::map<int, os::Nanoseconds> awaited;  // by rank; only the largest are passed on
};

}  // namespace weft::watch
