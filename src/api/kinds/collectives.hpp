// Shared by the bodies of the collectives: decoding of the arguments that only some ranks use, and the choice
// between the blocking, nonblocking and persistent forms.
#pragma once

#include "api/kinds/buffers.hpp"
#include "api/kinds/host_operands.hpp"
#include "api/kinds/ranks.hpp"
#include "api/kinds/requests.hpp"
#include "base/checked.hpp"

namespace weft::api {

static_assert(own_root == coll::this_root);

// The request takes `call` over.
template <class Collective>
[[gnu::noinline]] void make_request(CommObject& comm, const Form& form, Collective& call) {
  if (form.mode == Form::Mode::nonblocking)
    return form.request = coll::start(comm.engine->collectives(CollectiveMode::nonblocking), std::move(call));
  // Ranks may start their persistent collectives in different orders, so each gets a team of its own.
  form.request.on_each_start(
      [own = comm.engine->collectives().duplicate(), kept = std::move(call)](RequestPtr previous) {
        return coll::start_persistent(*own, kept, std::move(previous));
      });
}

template <class Collective>
[[gnu::noinline, gnu::cold]] void perform_with_gpu(CommObject& comm, const Form& form, Collective& call) {
  const auto operands = std::make_shared<const HostOperands>(call, comm.engine->size());
  const auto finishing = [operands, &pool = comm.engine->endpoint.pool](RequestPtr started) {
    return RequestPtr(new (pool) HostOperandsRequest(operands, std::move(started)));
  };
  if (form.mode == Form::Mode::persistent)
    return form.request.on_each_start([operands, finishing, own = comm.engine->collectives().duplicate(),
                                       kept = std::move(call)](RequestPtr previous) {
      operands->load();
      return finishing(coll::start_persistent(*own, kept, HostOperandsRequest::unwrap(std::move(previous))));
    });
  operands->load();
  if (form.mode == Form::Mode::nonblocking)
    return form.request =
               finishing(coll::start(comm.engine->collectives(CollectiveMode::nonblocking), std::move(call)));
  coll::run(comm.engine->collectives(), call);
  operands->store();
}

template <class Collective>
[[gnu::always_inline]] inline void perform(CommObject& comm, const Form& form, Collective&& call) {
  if constexpr (requires { call.send.device, call.receive.device; })
    if (call.send.device || call.receive.device) [[unlikely]]
      return perform_with_gpu(comm, form, call);
  if (form.mode == Form::Mode::blocking) [[likely]]
    coll::run(comm.engine->collectives(), call);
  else
    make_request(comm, form, call);
}

namespace decode {

// False on an intercommunicator, so that the buffer check rejects MPI_IN_PLACE there.
template <class Lazy>
bool is_in_place(const CommObject& comm, const Lazy& data) {
  return is(data.base.value, abi.in_place) && !comm.engine->is_inter();
}

inline Buffer data_or_in_place(State& state, const CommObject& comm, const LazyData& data) {
  return is_in_place(comm, data) ? coll::in_place : data.checked(state);
}

// Decodes the first of `blocks` equal blocks that lie one after the other.
inline Buffer first_block(State& state, const LazyData& data, int blocks) {
  const Buffer first = data.checked(state);
  checked_multiply(first.size(), blocks);  // throws if the total size overflows
  return first;
}
coll::Blocks blocks(State& state, const VData& data, int count);
coll::Blocks blocks(State& state, const WData& data, int count);

[[noreturn, gnu::cold]] void reject_alias();

inline void check_distinct(const Buffer& send, const Buffer& receive) {
  if (send.type && receive.type && send.address() == receive.address() && send.size() > 0 &&
      receive.size() > 0) [[unlikely]]
    reject_alias();
}

}  // namespace decode
}  // namespace weft::api
