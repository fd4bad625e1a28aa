// The collectives that combine data.

#include "api/body.hpp"
#include "api/kinds/collectives.hpp"

namespace weft::api::calls {
namespace {

struct Operands {
  Buffer send, receive;
};

const Operation& checked_for(const Operation& op, const Datatype& type) {
  if (op.id() == OpId::replace || op.id() == OpId::no_op) [[unlikely]]
    fail(ErrorClass::op, "op is {}, which is only for one-sided calls", op.name());
  op.check(type);
  return op;
}

Operands both_operands(State& state, const CommObject& comm, const DataPair& data) {
  const Operands operands{decode::data_or_in_place(state, comm, data.input), data.output.checked(state)};
  decode::check_distinct(operands.send, operands.receive);
  return operands;
}

// For a rank that gets no result. The engine still takes the count and the type from `receive`.
Operands input_only(State& state, const DataPair& data) {
  const Buffer input = data.input.checked(state);
  return {input, {nullptr, input.count, input.type}};
}

// `total` is the number of elements in the input.
void scatter_reduction(State& state, const void* send, Buffer receive, Size total, std::vector<Size> counts,
                       const Operation& op, CommObject& comm, const Form& form) {
  const bool is_in_place = is(send, abi.in_place) && !comm.engine->is_inter();
  const Datatype& type = *receive.type;
  decode::check_data(receive.base, is_in_place ? total : receive.count, type, "recvbuf", "datatype");
  if (!is_in_place) decode::check_data(send, total, type, "sendbuf", "datatype");
  receive.device = located(state, receive.base, is_in_place ? total : receive.count, type).device;
  const Buffer input = is_in_place ? coll::in_place : located(state, send, total, type);
  decode::check_distinct(input, receive);
  perform(comm, form, coll::ReduceScatter{input, receive, checked_for(op, type), std::move(counts)});
}

}  // namespace

[[gnu::flatten]] void reduce(State& state, const DataPair& data, const Operation& op, int root,
                             CommObject& comm, const Form& form) {
  Operands operands;
  if (root == own_root)
    operands.receive = data.output.checked(state);
  else if (root == comm.engine->rank && !comm.engine->is_inter())
    operands = both_operands(state, comm, data);
  else if (root != no_process)
    operands = input_only(state, data);
  if (root != no_process) checked_for(op, *operands.receive.type);
  perform(comm, form, coll::Reduce{operands.send, operands.receive, op, root});
}

[[gnu::flatten]] void allreduce(State& state, const DataPair& data, const Operation& op, CommObject& comm,
                                const Form& form) {
  const Operands operands = both_operands(state, comm, data);
  perform(comm, form,
          coll::Allreduce{operands.send, operands.receive, checked_for(op, *operands.receive.type)});
}

void reduce_scatter_block(State& state, const DataPair& data, const Operation& op, CommObject& comm,
                          const Form& form) {
  const Buffer receive = data.output.checked(state);
  const Size total = checked_multiply(receive.count, comm.engine->local_size());
  scatter_reduction(state, data.input.base.value, receive, total, {}, op, comm, form);
}

void reduce_scatter(State& state, const void* send, void* receive, const Counts& given, const Datatype& type,
                    const Operation& op, CommObject& comm, const Form& form) {
  std::vector<Size> counts = given.first(comm.engine->local_size());
  Size total = 0;
  for (const Size count : counts) total = checked_add(total, count);
  const Buffer own{receive, counts[comm.engine->rank], &type};
  scatter_reduction(state, send, own, total, std::move(counts), op, comm, form);
}

void scan(State& state, bool is_exclusive, const DataPair& data, const Operation& op, CommObject& comm,
          const Form& form) {
  if (comm.engine->is_inter())
    fail(ErrorClass::comm, "{} is an intercommunicator, on which scans are not defined",
         comm.engine->label());
  const bool has_no_result = is_exclusive && comm.engine->rank == 0 && !data.input.is_in_place() &&
                             data.input.base.value != data.output.base.value;
  const Operands operands = has_no_result ? input_only(state, data) : both_operands(state, comm, data);
  perform(comm, form,
          coll::Scan{operands.send, operands.receive, checked_for(op, *operands.receive.type), is_exclusive});
}

}  // namespace weft::api::calls
