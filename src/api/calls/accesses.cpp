#include "api/calls/accesses.hpp"

void weft::api::fetch_and_op_anywhere(State& state, const void* origin, void* result,
                                      const rma::TargetBuffer& at, const Operation& op, WinObject& win) {
  if (at.rank == no_process) return;
  const Buffer fetched = located(state, result, 1, *at.type);
  const Buffer operand = located(state, origin, op.id() == OpId::no_op ? 0 : 1, *at.type);
  win.engine.accesses().accumulate(operand, &fetched, at, op, nullptr);
}

namespace weft::api::calls {
namespace {

// MPI_NO_OP ignores the origin's arguments.
Buffer operand_of(State& state, const LazyData& origin, const Operation& op) {
  check_fetching_op(op);
  return op.id() == OpId::no_op ? Buffer{} : origin.checked(state);
}

}  // namespace

void put(State&, const Buffer& origin, const rma::TargetBuffer& target, WinObject& win) {
  win.engine.accesses().put(origin, target, nullptr);
}

void rput(State&, const Buffer& origin, const rma::TargetBuffer& target, WinObject& win, OutRequest request) {
  rma::Accesses& accesses = win.engine.accesses();
  request = accesses.with_request(
      target.rank, [&](rma::CompletionCounter* counter) { accesses.put(origin, target, counter); });
}

void get(State&, const Buffer& origin, const rma::TargetBuffer& target, WinObject& win) {
  win.engine.accesses().get(origin, target, nullptr);
}

void rget(State&, const Buffer& origin, const rma::TargetBuffer& target, WinObject& win, OutRequest request) {
  rma::Accesses& accesses = win.engine.accesses();
  request = accesses.with_request(
      target.rank, [&](rma::CompletionCounter* counter) { accesses.get(origin, target, counter); });
}

void accumulate(State&, const Buffer& origin, const rma::TargetBuffer& target, const Operation& op,
                WinObject& win) {
  check_fetching_op(op);
  if (op.id() == OpId::no_op) fail(ErrorClass::op, "MPI_NO_OP is only for the calls that fetch");
  win.engine.accesses().accumulate(origin, nullptr, target, op, nullptr);
}

// The operand of an accumulate has been copied when the call returns.
void raccumulate(State& state, const Buffer& origin, const rma::TargetBuffer& target, const Operation& op,
                 WinObject& win, OutRequest request) {
  accumulate(state, origin, target, op, win);
  request = nullptr;
}

void get_accumulate(State& state, const LazyData& origin, const Buffer& result,
                    const rma::TargetBuffer& target, const Operation& op, WinObject& win) {
  win.engine.accesses().accumulate(operand_of(state, origin, op), &result, target, op, nullptr);
}

void rget_accumulate(State& state, const LazyData& origin, const Buffer& result,
                     const rma::TargetBuffer& target, const Operation& op, WinObject& win,
                     OutRequest request) {
  const Buffer operand = operand_of(state, origin, op);
  rma::Accesses& accesses = win.engine.accesses();
  request = accesses.with_request(target.rank, [&](rma::CompletionCounter* counter) {
    accesses.accumulate(operand, &result, target, op, counter);
  });
}

void compare_and_swap(State& state, const void* origin, const void* compare, void* result,
                      const Datatype& type, int rank, Size displacement, WinObject& win) {
  check_one_element(origin, "origin_addr", type, rank);
  check_one_element(compare, "compare_addr", type, rank);
  check_one_element(result, "result_addr", type, rank);
  const Family family = facts_of(type.id()).family;
  if (family != Family::c_integer && family != Family::fortran_integer && family != Family::logical &&
      family != Family::byte)
    fail(ErrorClass::type,
         "datatype is {}, but only integers, logicals and bytes can be compared and swapped",
         facts_of(type.id()).name);
  if (rank == no_process) return;
  win.engine.accesses().compare_and_swap(located(state, origin, 1, type), located(state, compare, 1, type),
                                         located(state, result, 1, type), {rank, displacement, 1, &type});
}

}  // namespace weft::api::calls
