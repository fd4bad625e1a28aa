#include "rma/accesses.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/checked.hpp"
#include "datatype/cursor.hpp"
#include "p2p/endpoint.hpp"
#include "rma/complaints.hpp"

namespace weft::rma {
namespace {

// How much of an accumulate is done in one turn at the guard.
constexpr Size guarded_step = 16 * KiB;
constexpr Size largest_element = 32;
// Messages need no system call and no question to the target, which outweighs a second copy of less.
constexpr Size smallest_direct = 16 * KiB;

class AccessRequest final : public Request, public Tally {
 public:
  AccessRequest(const Team& team, int rank) : team_(&team), rank_(rank) {}
  ~AccessRequest() override {
    forget_listener();
    team_->endpoint.messenger.poll_until([&] { return is_done(); });
  }

  void describe(WaitRecord& record) const override {
    record.needs.push_back({Need::Kind::service, team_.get(), rank_});
  }
  bool take_error(const Error& caught) override {
    set_error(caught);
    return true;
  }

 private:
  void on_settled() override { complete(); }

  Ref<const Team> team_;
  int rank_;
};

Size packed_size(const Place& place) { return checked_multiply(place.count, place.type->size()); }

void check_fits(Size size, const char* source, Size room, const char* destination) {
  if (size > room) [[unlikely]]
    fail(ErrorClass::truncate, "the {} is {} bytes, but the {} holds only {}", source, size, destination,
         room);
}

// What an accumulate treats as one value.
const Datatype& element_of(const Datatype& target, const Buffer& operand, const Operation& op) {
  const Datatype* element = target.basic();
  if (op.id() == OpId::replace || op.id() == OpId::no_op) return element ? *element : Datatype::byte();
  op.check(target);
  const Datatype* given = operand.type->basic();
  if (operand.size() > 0 && (!given || operand.size() % element->size() != 0))
    fail(ErrorClass::type, "the origin's data must be made of {}, as the target's is",
         facts_of(element->id()).name);
  return *element;
}

// Packed bytes where they lie, or else in `spare`.
const std::byte* packed_from(const Slice& slice, std::byte* spare) {
  if (slice.buffer.is_contiguous()) return slice.bytes().data();
  Cursor(slice.buffer, slice.offset).pack(spare, slice.size);
  return spare;
}

}  // namespace

// The target's buffer, with an address of this process if it is mapped and of the target's if not.
inline Buffer Accesses::resolve(const Target& target, const Place& place, Size size, Action action) const {
  Buffer buffer{pointer_to(place.displacement), place.count, place.type};
  if (is_dynamic_) {
    if (target.is_mapped) check_attached_here({buffer, 0, size}, action);
    return buffer;
  }
  const Datatype::Footprint touched = buffer.is_contiguous()
                                          ? Datatype::Footprint{place.type->true_lower_bound(), size}
                                          : place.type->footprint(place.count);
  Size offset = 0;
  Size first = 0;
  if (__builtin_mul_overflow(place.displacement, target.facts.unit, &offset) ||
      __builtin_add_overflow(offset, touched.first, &first) || first < 0 ||
      touched.size > target.facts.size - first) [[unlikely]]
    fail_outside(team_, target.rank, target.facts, action, place.displacement, touched.first, touched.size);
  buffer.base =
      Buffer::displace(target.is_mapped ? target.view.base : pointer_to(target.facts.address), offset);
  return buffer;
}

[[gnu::noinline]] void Accesses::check_attached_here(const Slice& target, Action action) const {
  Cursor(target.buffer).for_each_run(target.size, [&](std::byte* start, Size length) {
    if (!regions_.covers(address_of(start), length))
      throw unattached(team_, team_.rank, {address_of(start), length, action});
  });
}

// A small access is quicker as a message, unless its target may be computing. A dynamic window is asked
// about each large access, which also has a bad one refused as a whole.
std::optional<RemoteKey> Accesses::key_for(const Target& target, MutableBytes remote, Action action) {
  const Limits& limits = target.channel->peer.link.limits;
  const auto size = static_cast<Size>(remote.size());
  const bool is_large = size >= smallest_direct && limits.prefers_direct(size);
  if (is_dynamic_ && (is_large || size > limits.message)) {
    const Run run{address_of(remote.data()), size};
    const Facts facts = courier_.locate(*target.channel, &run, action);
    if (is_large && facts.has_key) return facts.key;
  }
  if (target.facts.has_key && (is_large || epochs_.is_passive())) return target.facts.key;
  return std::nullopt;
}

void Accesses::put(const Buffer& from, const Place& to, Tally* tally) {
  if (to.rank == no_process) return;
  const Target& target = epochs_.open(to.rank);
  const Size size = from.size();
  check_fits(size, "origin's data", packed_size(to), "target's buffer");
  if (size == 0) return;
  const Slice remote{resolve(target, to, size, Action::put), 0, size};
  const bool is_plain = from.is_contiguous() && remote.buffer.is_contiguous();
  if (target.is_mapped) {
    epochs_.note_store();
    if (is_plain)
      std::memmove(remote.buffer.start(), from.start(), size);
    else
      copy(from, remote.buffer, size);
  } else if (is_plain) {
    const std::optional<RemoteKey> key = key_for(target, remote.bytes(), Action::put);
    courier_.put(*target.channel, bytes_at(from.start(), size), address_of(remote.buffer.start()), key,
                 tally);
  } else {
    send_pieces(*target.channel, {team_.context, 0, Action::put}, remote, &from, nullptr, tally);
  }
}

void Accesses::get(const Buffer& into, const Place& from, Tally* tally) {
  if (from.rank == no_process) return;
  const Target& target = epochs_.open(from.rank);
  const Size size = packed_size(from);
  check_fits(size, "target's data", into.size(), "origin's buffer");
  if (size == 0) return;
  const Slice remote{resolve(target, from, size, Action::get), 0, size};
  const bool is_plain = into.is_contiguous() && remote.buffer.is_contiguous();
  if (target.is_mapped) {
    if (is_plain)
      std::memmove(into.start(), remote.buffer.start(), size);
    else
      copy(remote.buffer, into, size);
  } else if (remote.buffer.is_contiguous()) {
    const std::optional<RemoteKey> key =
        is_plain ? key_for(target, remote.bytes(), Action::get) : std::nullopt;
    courier_.get(*target.channel, {into, 0, size}, address_of(remote.buffer.start()), key, tally);
  } else {
    send_pieces(*target.channel, {team_.context, 0, Action::get}, remote, nullptr, &into, tally);
  }
}

[[gnu::noinline]] void Accesses::accumulate(const Buffer& operand, const Buffer* result, const Place& at,
                                            const Operation& op, Tally* tally) {
  if (at.rank == no_process) return;
  const Target& target = epochs_.open(at.rank);
  const Size room = packed_size(at);
  const Size combined = operand.size();
  const Size size = result ? room : combined;
  check_fits(combined, "origin's data", room, "target's buffer");
  if (result) check_fits(room, "target's data", result->size(), "result buffer");
  if (size == 0) return;
  const Datatype& element = element_of(*at.type, operand, op);
  const Buffer remote = resolve(target, at, size, result ? Action::get_accumulate : Action::accumulate);
  const auto apply = [&](const Operation& how, Size first, Size end) {
    const Update update{operand, result, how, element, {remote, first, end - first}};
    if (first < end)
      target.is_mapped ? update_mapped(target, update) : update_by_message(target, update, tally);
  };
  apply(op, 0, combined);
  apply(Operation::predefined(OpId::no_op), combined, size);
}

void Accesses::update_mapped(const Target& target, const Update& update) {
  const Buffer& remote = update.target.buffer;
  const Size step = guarded_step - guarded_step % update.element.size();
  const Size end = update.target.offset + update.target.size;
  const OpId op = update.op.id();
  std::array<std::byte, guarded_step> operands;
  std::array<std::byte, guarded_step> fetched;
  epochs_.note_store();
  for (Size offset = update.target.offset; offset < end; offset += step) {
    const Size size = std::min(step, end - offset);
    const std::byte* operand =
        op == OpId::no_op ? nullptr : packed_from({update.operand, offset, size}, operands.data());
    {
      const SpinlockUser::Hold hold(spinlocks_, target.view.spinlock);
      if (update.result) Cursor(remote, offset).pack(fetched.data(), size);
      if (op == OpId::replace)
        Cursor(remote, offset).unpack(operand, size);
      else if (op != OpId::no_op)
        update.op.accumulate(operand, remote, offset, size);
    }
    if (update.result) Cursor(*update.result, offset).unpack(fetched.data(), size);
  }
}

void Accesses::update_by_message(const Target& target, const Update& update, Tally* tally) {
  const Action action = update.result ? Action::get_accumulate : Action::accumulate;
  const Order order{team_.context, 0, action, update.op.id(), update.element.id()};
  const Buffer* data = update.op.id() == OpId::no_op ? nullptr : &update.operand;
  send_pieces(*target.channel, order, update.target, data, update.result, tally);
}

// Each piece carries its share of `data`, if there is any, and is answered with its share of `result`.
void Accesses::send_pieces(Channel& channel, Order order, const Slice& target, const Buffer* data,
                           const Buffer* result, Tally* tally) {
  std::vector<std::byte> payload;
  const auto send = [&](Bytes bytes, Size offset, Size size) {
    if (result)
      courier_.ask(channel, order, bytes, {*result, offset, size}, tally);
    else
      courier_.tell(channel, order, bytes);
  };
  const Size element = Datatype::predefined(order.type).size();
  const Size room = channel.peer.link.limits.message;

  if (data && target.buffer.is_contiguous()) {
    const Size step = room - room % element;
    if (!data->is_contiguous()) payload.resize(std::min(step, target.size));
    for (Size offset = target.offset, end = offset + target.size; offset < end; offset += step) {
      const Size size = std::min(step, end - offset);
      order.address = address_of(target.buffer.start()) + offset;
      send(bytes_at(packed_from({*data, offset, size}, payload.data()), size), offset, size);
    }
    return;
  }
  order.is_listed = true;
  cut_into_runs(target, element, room, [&](Runs runs, Size offset, Size size) {
    order.address = runs.size();
    payload.resize(runs.size_bytes() + (data ? size : 0));
    std::memcpy(payload.data(), runs.data(), runs.size_bytes());
    if (data) Cursor(*data, offset).pack(payload.data() + runs.size_bytes(), size);
    send(payload, offset, size);
  });
}

void Accesses::fetch_and_op_slowly(const void* operand, void* result, int rank, Size displacement,
                                   const Datatype& type, const Operation& op) {
  const Buffer fetched{result, 1, &type};
  const Buffer given{const_cast<void*>(operand), op.id() == OpId::no_op ? 0 : 1, &type};
  accumulate(given, &fetched, {rank, displacement, 1, &type}, op, nullptr);
}

void Accesses::compare_and_swap(const void* value, const void* expected, void* result, const Place& at) {
  if (at.rank == no_process) return;
  const Target& target = epochs_.open(at.rank);
  const Size size = at.type->size();
  std::byte* place = resolve(target, at, size, Action::compare_and_swap).start();
  // Copied, because programs pass one variable as both the expected value and the result.
  std::array<std::byte, 2 * largest_element> operands;
  std::memcpy(operands.data(), value, size);
  std::memcpy(operands.data() + size, expected, size);
  const Bytes both = bytes_at(operands.data(), 2 * size);
  if (!target.is_mapped) {
    const Order order{team_.context, address_of(place), Action::compare_and_swap};
    return courier_.ask(*target.channel, order, both, Slice::of(Buffer::of_bytes(result, size)), nullptr);
  }
  epochs_.note_store();
  const SpinlockUser::Hold hold(spinlocks_, target.view.spinlock);
  swap_if_equal(place, both, static_cast<std::byte*>(result));
}

RequestPtr Accesses::with_request(int rank, FunctionRef<void(Tally*)> access) {
  std::unique_ptr<AccessRequest> request(new (team_.endpoint.pool) AccessRequest(team_, rank));
  try {
    access(request.get());
  } catch (...) {
    request->release();
    Request::abandon(std::move(request));
    throw;
  }
  request->release();
  epochs_.keep_moving();
  if (request->is_done() && !request->error()) return nullptr;
  return request;
}

}  // namespace weft::rma
