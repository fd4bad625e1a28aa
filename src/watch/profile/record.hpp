// All that a rank records for --profile and --trace; see docs/internals/profile.md. It has a fixed size and
// no pointers, and lies in the node's shared memory, where mpiexec can read it after the rank's death.
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "os/scheduler.hpp"

namespace weft::watch {

struct CallStats {
  void add(const CallStats& other) {
    *this = {calls + other.calls, time + other.time, std::max(longest, other.longest), bytes + other.bytes};
  }
  Size calls, time, longest, bytes;
};

using SiteId = std::uint16_t;  // an index into RankRecord::sites; a site is an MPI call with its callers
inline constexpr SiteId no_site = UINT16_MAX;

// What a rank was doing at one instant.
struct Sample {
  enum Activity : std::uint32_t { absent, computing, in_mpi, waiting } activity;
  SiteId site, previous;       // the call that the rank is in or computes towards, and the one before
  std::array<int, 4> awaited;  // ranks of the job, or any_source; no_process where unused
};

// The instants at which all ranks are sampled: one in each period of 2^shift ns, at a pseudo-random place, so
// that a program's own period gives no bias. When the samples are full, the period doubles.
struct SampleGrid {
  // Takes the samples that are due before `time`.
  void fill(Sample* samples, os::Nanoseconds time, const Sample& state) {
    for (; next < time; next = (count << shift) + (scramble(count << 6 | shift) & ((1ULL << shift) - 1))) {
      samples[count++] = state;
      if (count < capacity) continue;
      ++shift;
      count /= 2;
      for (Size i = 0; i < count; ++i) samples[i] = samples[2 * i + (scramble(i << 6 | shift) >> 63)];
    }
  }
  Size capacity, count, shift, next;
};

// What a rank has sent to or put at another, or has fetched from it.
struct Traffic {
  int rank, is_fetched;
  Size messages, bytes;
};

struct TraceEvent {
  enum Kind : std::uint16_t { send, put, get, receive, call } kind;
  SiteId site;
  std::uint32_t thread;
  os::Nanoseconds start, end;  // `end` is negative while a call lasts
  Size bytes;
  std::uint64_t context;
  int peer, tag;
};

// Times count from `origin`, which is the same moment on all ranks.
struct RecordHeader {
  static constexpr std::uint64_t this_layout = 0x7765'6674'7072'6f02;

  std::uint64_t layout;  // 0 until the recording has begun
  JobId job;
  int rank, job_size;
  bool is_spawned, is_simulated, is_checked, is_oversubscribed, has_ended;
  std::array<char, 64> host, program;
  os::Nanoseconds origin, start, end, mpi_time;
  os::Nanoseconds drift, clock_error;  // what this clock has gained on rank 0's by the end, and the tolerance
  Sample state;                        // the current one
  os::Nanoseconds since;               // when the rank last entered or left MPI
  SampleGrid grid;
  std::array<CallStats, 6> sizes;  // calls of up to 64 bytes, 1 KiB, 16 KiB, 256 KiB, 4 MiB, and more
  Size site_count, text_size, peer_count, event_count, event_capacity;
};

// All zeros at first. Its `event_capacity` TraceEvents follow it.
struct RankRecord : RecordHeader {
  // The place in the node's memfd, beyond all that NodeMemory allocates.
  static Size offset_of(int local_index) { return (Size{1} << 48) + local_index * (16 * GiB); }
  static Size size_with(Size events) { return Size{sizeof(RankRecord)} + events * Size{sizeof(TraceEvent)}; }
  TraceEvent* events() { return reinterpret_cast<TraceEvent*>(this + 1); }

  // The header and the used part of each array. A wild pointer may have overwritten the counts.
  std::string pack() {
    std::string bytes(reinterpret_cast<const char*>(this), sizeof(RecordHeader));
    const auto add = [&](const auto* items, Size count, Size most) {
      bytes.append(reinterpret_cast<const char*>(items), std::clamp<Size>(count, 0, most) * sizeof *items);
    };
    add(sites.data(), site_count, std::ssize(sites));
    add(groups.data(), site_count, std::ssize(groups));
    add(text.data(), text_size, std::ssize(text));
    add(peers.data(), peer_count, std::ssize(peers));
    add(samples.data(), grid.count, std::ssize(samples));
    add(events(), event_count, event_capacity);
    return bytes;
  }

  std::array<CallStats, 4096> sites;
  std::array<std::uint64_t, 4096> groups;  // by site: a hash of its collectives' group; 0 if none, 1 if many
  std::array<char, 4 * MiB> text;  // for each site, C strings: the call's name, its return addresses, and ""
  std::array<Traffic, 4096> peers;
  std::array<Sample, 8192> samples;
};

}  // namespace weft::watch
