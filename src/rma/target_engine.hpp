// The target's side of the accesses that arrive as messages. It runs inside a poll, on any thread.
#pragma once

#include "rma/memory.hpp"

namespace weft::rma {

class TargetEngine : NonMovable {
 public:
  TargetEngine(const Team& team, const WindowMemory& memory, Regions& regions, const SpinlockUser& spinlocks)
      : team_(team), memory_(memory), regions_(regions), spinlocks_(spinlocks) {}

  void serve(Peer& origin, const RmaHeader& header, Bytes payload);
  std::byte* receive_buffer(const RmaHeader& header, Size size) const;

 private:
  void serve(Peer& origin, const RmaHeader& header, Runs runs, Bytes data);
  void get(Peer& origin, Runs runs);
  void accumulate(Peer& origin, const RmaHeader& header, Runs runs, Bytes data);
  void combine(const RmaHeader& header, Runs runs, Bytes data);
  void compare_and_swap(Peer& origin, const Run& place, Bytes data);
  void locate(Peer& origin, Runs runs);
  void offer(Peer& origin);
  Device* device_of(Runs runs) const;
  Buffer buffer_at(const Run& run, const Datatype& type = Datatype::byte()) const;
  RmaHeader reply_header(Action action) const;
  void reply(Peer& origin, Action action, Bytes payload);

  const Team& team_;
  const WindowMemory& memory_;
  Regions& regions_;
  const SpinlockUser& spinlocks_;
  // Scratch space, of at most one message each.
  std::vector<Run> runs_;
  std::vector<std::byte> fetched_, packed_;
};

}  // namespace weft::rma
