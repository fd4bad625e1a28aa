#include "rma/server.hpp"

#include <cstring>

#include "datatype/cursor.hpp"
#include "p2p/endpoint.hpp"
#include "rma/stream.hpp"

namespace weft::rma {
namespace {

class StreamedAnswer final : public Stream, public Pooled {
 public:
  using Stream::Stream;

 private:
  void on_end(const Error*) override { delete this; }
};

bool is_one_stretch(Runs runs) { return runs.size() == 1 && runs[0].count == 1; }

MutableBytes scratch(std::vector<std::byte>& space, Size size) {
  if (static_cast<Size>(space.size()) < size) space.resize(size);
  return mutable_bytes_at(space.data(), size);
}

}  // namespace

std::byte* Server::receive_buffer(const Order& order, Size size) const {
  const bool lands = order.action == Action::put && !order.is_listed && regions_.covers(order.address, size);
  return lands ? pointer_to(order.address) : nullptr;
}

void Server::serve(Peer& origin, const Order& order, Bytes payload) {
  if (!order.is_listed) {
    const auto size = static_cast<Size>(payload.size());
    const Run only{order.address, order.action == Action::compare_and_swap ? size / 2 : size};
    return serve(origin, order, Runs(&only, size > 0 ? 1 : 0), payload);
  }
  const std::size_t list_size = order.address * sizeof(Run);
  runs_.resize(order.address);
  std::memcpy(runs_.data(), payload.data(), list_size);
  serve(origin, order, runs_, payload.subspan(list_size));
}

void Server::serve(Peer& origin, const Order& order, Runs runs, Bytes data) {
  if (const std::optional<Run> outside = regions_.first_outside(runs)) [[unlikely]]
    return reply(origin, Action::refusal, bytes_of(Refusal{outside->address, outside->length, order.action}));
  switch (order.action) {
    case Action::put:
      if (address_of(data.data()) != order.address) scatter(data.data(), runs);
      return;
    case Action::get: return get(origin, runs);
    case Action::accumulate:
    case Action::get_accumulate: return accumulate(origin, order, runs, data);
    case Action::compare_and_swap: return compare_and_swap(origin, runs[0], data);
    case Action::locate: return locate(origin, runs);
    default: return reply(origin, Action::answer, {});
  }
}

void Server::get(Peer& origin, Runs runs) {
  if (!is_one_stretch(runs)) {
    const MutableBytes fetched = scratch(fetched_, size_of(runs));
    gather(runs, fetched.data());
    return reply(origin, Action::answer, fetched);
  }
  const Order order = reply_order(Action::answer);
  const Bytes data = bytes_at(pointer_to(runs[0].address), runs[0].length);
  if (!send_at_once(origin, order, data))
    team_.endpoint.peers.send(origin, *new (team_.endpoint.pool) StreamedAnswer(order, data));
}

void Server::accumulate(Peer& origin, const Order& order, Runs runs, Bytes data) {
  const bool fetches = order.action == Action::get_accumulate;
  const MutableBytes fetched = scratch(fetched_, fetches ? size_of(runs) : 0);
  {
    const SpinlockUser::Hold hold(spinlocks_, memory_.own_view().spinlock);
    if (fetches) gather(runs, fetched.data());
    if (order.op == OpId::replace)
      scatter(data.data(), runs);
    else if (order.op != OpId::no_op)
      combine(order, runs, data);
  }
  if (fetches) reply(origin, Action::answer, fetched);
}

// Runs have forgotten the types, and may split a pair that has a hole. Unless they are a plain array, the
// values are therefore taken out into one, combined there and put back.
void Server::combine(const Order& order, Runs runs, Bytes data) {
  const Operation& op = Operation::predefined(order.op);
  const Datatype& type = Datatype::predefined(order.type);
  const auto size = static_cast<Size>(data.size());
  const Size count = size / type.size();
  if (is_one_stretch(runs) && type.is_dense())
    return op.accumulate(data.data(), {pointer_to(runs[0].address), count, &type}, 0, size);

  std::byte* packed = scratch(packed_, size).data();
  gather(runs, packed);
  if (type.is_dense()) {
    op.accumulate(data.data(), {packed, count, &type}, 0, size);
  } else {
    const Buffer array{scratch(elements_, count * type.extent()).data(), count, &type};
    Cursor(array).unpack(packed, size);
    op.accumulate(data.data(), array, 0, size);
    Cursor(array).pack(packed, size);
  }
  scatter(packed, runs);
}

void Server::compare_and_swap(Peer& origin, const Run& place, Bytes data) {
  const MutableBytes before = scratch(fetched_, place.length);
  {
    const SpinlockUser::Hold hold(spinlocks_, memory_.own_view().spinlock);
    swap_if_equal(pointer_to(place.address), data, before.data());
  }
  reply(origin, Action::answer, before);
}

void Server::locate(Peer& origin, Runs runs) {
  Facts facts = memory_.own_facts();
  const Run wanted = runs.empty() ? Run{facts.address, facts.size} : runs[0];
  const NodeMemory* node = team_.endpoint.node_memory;
  const bool will_map = facts.memory_offset != not_shared && node->local_index_of(origin.id());
  const std::optional<RemoteKey> key =
      will_map ? std::nullopt : regions_.key_for(wanted.address, wanted.length, origin.transport);
  facts.has_key = key.has_value();
  facts.key = key.value_or(RemoteKey{});
  reply(origin, Action::answer, bytes_of(facts));
}

Order Server::reply_order(Action action) const {
  return {team_.context, static_cast<std::uint64_t>(team_.rank), action};
}

void Server::reply(Peer& origin, Action action, Bytes payload) {
  team_.endpoint.peers.send(origin, to_header(reply_order(action)), payload);
}

}  // namespace weft::rma
