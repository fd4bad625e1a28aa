// Puts, gets and accumulates, and the flush that completes them.
#pragma once

#include "api/body.hpp"
#include "api/objects/win.hpp"

namespace weft::api {

inline void check_fetching_op(const Operation& op) {
  if (!op.is_predefined()) [[unlikely]]
    fail(ErrorClass::op, "op is a user-defined operation, and one-sided calls take only predefined ones");
}

inline void check_one_element(const void* address, const char* name, const Datatype& type, int rank) {
  if (!type.is_predefined()) [[unlikely]]
    fail(ErrorClass::type, "datatype is derived, but this call takes only predefined ones");
  if (!address && rank != no_process) [[unlikely]]
    reject_null(name, ErrorClass::buffer);
}

// For a process in which the buffers or the window may be on a GPU.
void fetch_and_op_anywhere(State& state, const void* origin, void* result, const rma::TargetBuffer& at,
                           const Operation& op, WinObject& win);

namespace calls {

// Inline, so that it is compiled into its entry point.
inline void fetch_and_op(State& state, const void* origin, void* result, const Datatype& type, int rank,
                         Size displacement, const Operation& op, WinObject& win) {
  check_fetching_op(op);
  check_one_element(result, "result_addr", type, rank);
  if (op.id() != OpId::no_op) check_one_element(origin, "origin_addr", type, rank);
  if (state.libraries.is_raised()) [[unlikely]]
    return fetch_and_op_anywhere(state, origin, result, {rank, displacement, 1, &type}, op, win);
  win.engine.accesses().fetch_and_op(origin, result, {rank, displacement, 1, &type}, op);
}

// MPI_Win_flush is inline, so that it is compiled into its entry point.
inline void win_flush(State&, rma::Epochs::Reach reach, int rank, WinObject& win) {
  if (rank != no_process) win.engine.epochs().flush(rank, reach);
}

}  // namespace calls
}  // namespace weft::api
