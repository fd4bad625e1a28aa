// One-sided communication: the buffers and datatypes of accesses, conflicts between them, and assertions.
//
// Between two fences, each origin tells the target about its accesses in notes, and the target looks for
// conflicts. In other epochs the origin looks for conflicts among its own accesses.
#pragma once

#include <unordered_map>

#include "check/access_log.hpp"
#include "check/agreements.hpp"
#include "check/busy_buffers.hpp"
#include "check/memory_check.hpp"

namespace weft::check {

class Windows {
 public:
  Windows(const CheckerHost& host, const Reporter& reporter, Labels& labels, Agreements& agreements,
          BusyBuffers& busy, MemoryCheck& memory)
      : host_(host),
        reporter_(reporter),
        labels_(labels),
        agreements_(agreements),
        busy_(busy),
        memory_(memory) {}

  // For any call with a window. Fills in its buffers.
  void before(Invocation& call);
  // If it has succeeded. Takes the buffers that stay busy out of `held`.
  void after(Invocation& call, BusyBuffers::Held& held);
  void on_note(ProcessId sender, Bytes bytes);

 private:
  // This rank's accesses to one target that are not complete.
  struct Pending {
    BusyBuffers::Held buffers;
    AccessLog log;
    int count = 0;
  };

  // The time from one fence to the next, at the target.
  struct FenceEpoch {
    std::uint64_t number = 0;
    Call fence;
    bool has_no_put = false;
    AccessLog log;
  };

  struct Window {
    std::optional<MemoryCheck::Lent> memory;
    std::map<int, Pending> pending;
    bool is_started = false;            // by MPI_Win_start
    std::optional<Call> fenced_access;  // the first since the last fence
    std::uint64_t fences = 0;
    std::array<FenceEpoch, 2> epochs;     // a note may come after the next fence
    std::optional<std::size_t> checksum;  // of the memory after the last fence, if no rank may put
  };

  struct AccessArguments;
  struct AccessNote;

  void read_access(Invocation& call) const;
  void before_fence(const Invocation& call, api::WinObject& win, Window& window);
  void complete(const Invocation& call, Window& window) const;
  void after_access(Invocation& call, api::WinObject& win, Window& window, BusyBuffers::Held& held);
  [[noreturn]] void report(const Access& access, const AccessLog::Conflict& conflict, int target,
                           const Call& at) const;

  const CheckerHost& host_;
  const Reporter& reporter_;
  Labels& labels_;
  Agreements& agreements_;
  BusyBuffers& busy_;
  MemoryCheck& memory_;
  std::map<ContextId, Window> windows_;
  std::unordered_map<const void*, int> fetches_by_site_;
};

}  // namespace weft::check
