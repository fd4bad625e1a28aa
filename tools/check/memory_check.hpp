// Compares a buffer with the variable or the allocation that it lies in.
#pragma once

#include "check/allocations.hpp"
#include "check/recent_keys.hpp"
#include "check/reporter.hpp"

namespace weft::check {

struct Variable;

class MemoryCheck {
 public:
  explicit MemoryCheck(const Reporter& reporter) : reporter_(reporter) {}

  // `call` must be the current call. Does nothing if it has lately been made with the same buffer.
  void check(const BufferArgument& argument, const Call& call);

  // Memory that MPI keeps using after the call that gave it.
  struct Lent {
    std::uintptr_t start;
    Call call;
    std::thread::id stack_owner;  // if it is a local variable
  };
  Lent lend(const void* start, const Call& call) const;
  void check_still_there(const Lent& memory, const Call& current);

 private:
  struct Reach;

  void check_within_object(const BufferArgument& argument, const Call& call);
  void check_mapped(const BufferArgument& argument, const Call& call) const;
  void check_variables(const BufferArgument& argument, const Call& call, const Reach& reach,
                       std::span<const Variable> variables, std::uintptr_t frame_base,
                       bool checks_types) const;
  [[noreturn]] void report_short(const BufferArgument& argument, const Call& call, const Reach& reach,
                                 const std::string& object, std::uintptr_t end) const;

  const Reporter& reporter_;
  Heap heap_;
  RecentKeys checked_;
};

}  // namespace weft::check
