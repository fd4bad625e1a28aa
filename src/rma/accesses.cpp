#include "rma/accesses.hpp"

#include "base/checked.hpp"
#include "datatype/cursor.hpp"
#include "node/memory.hpp"

namespace weft::rma {
namespace {

// The most bytes of an accumulate that are done while holding the spinlock once.
constexpr Size locked_step = 16 * KiB;
constexpr Size largest_element = 32;
// A smaller access goes as a message. That copies twice, but needs no system call and no key from the target.
constexpr Size smallest_direct = 16 * KiB;

Size packed_size(const TargetBuffer& place) { return checked_multiply(place.count, place.type->size()); }

void check_fits(Size size, const char* source, Size capacity, const char* destination) {
  if (size > capacity) [[unlikely]]
    fail(ErrorClass::truncate, "the {} is {} bytes, but the {} holds only {}", source, size, destination,
         capacity);
}

// The predefined type that an accumulate updates atomically.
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

// The slice's packed bytes: in place if possible, or else copied to `spare`.
const std::byte* packed_from(const Slice& slice, std::byte* spare) {
  if (const auto bytes = slice.host_bytes()) return bytes->data();
  slice.buffer.copy_out(slice.offset, spare, slice.size);
  return spare;
}

}  // namespace

// Checks the bounds, and returns the target buffer. Its address is in this process if the target is mapped,
// and in the target's process if not.
inline Buffer Accesses::resolve(const Target& target, const TargetBuffer& place, Size size,
                                Action action) const {
  Buffer buffer{pointer_to(place.displacement), place.count, place.type};
  if (is_dynamic_) {
    if (target.is_mapped) buffer.device = check_attached_here({buffer, 0, size}, action);
    return buffer;
  }
  const Datatype::Footprint touched = buffer.is_contiguous()
                                          ? Datatype::Footprint{place.type->true_lower_bound(), size}
                                          : place.type->footprint(place.count);
  Size offset = 0;
  Size first = 0;
  if (__builtin_mul_overflow(place.displacement, target.info.unit, &offset) ||
      __builtin_add_overflow(offset, touched.first, &first) || first < 0 ||
      touched.size > target.info.size - first) [[unlikely]]
    fail_outside(team_, target.rank, target.info, action, place.displacement, touched.first, touched.size);
  buffer.base =
      Buffer::displace(target.is_mapped ? target.view.base : pointer_to(target.info.address), offset);
  if (regions_.may_be_on_device() && target.rank == team_.rank) [[unlikely]]
    buffer.device = regions_.device_at(target.info.address);
  return buffer;
}

// Returns the device that any of the memory is on.
[[gnu::noinline]] Device* Accesses::check_attached_here(const Slice& target, Action action) const {
  Device* device = nullptr;
  Cursor(target.buffer).for_each_run(target.size, [&](std::byte* start, Size length) {
    if (!regions_.covers(address_of(start), length))
      throw unattached(team_, team_.rank, {address_of(start), length, action});
    if (!device) device = regions_.device_at(address_of(start));
  });
  return device;
}

// For an origin buffer on a GPU: the target buffer as this process can copy to it. The first large access
// asks the target, whose memory then stays mapped until the window closes.
[[gnu::noinline]] std::optional<Buffer> Accesses::map_gpu(const Target& target, const Slice& remote,
                                                          const Buffer& origin) {
  Endpoint& endpoint = team_.endpoint;
  gpu::Context& context = gpu::Context::of(origin);
  if (!gpu_windows_.contains(target.rank)) {
    const ProcessId owner = target.channel->peer.id();
    if (is_dynamic_ || remote.size < smallest_direct || !endpoint.node_memory ||
        !endpoint.node_memory->local_index_of(owner))
      return std::nullopt;
    const gpu::Offer offer = origin_engine_.ask_for_offer(*target.channel);
    gpu_windows_.try_emplace(
        target.rank, GpuWindow{endpoint.gpus->imports.map(context, owner, offer, INT64_MAX), offer.offset});
  }
  const GpuWindow& window = gpu_windows_.at(target.rank);
  if (!window.mapping || window.mapping->context != &context) return std::nullopt;
  const auto shift = static_cast<Size>(window.mapping->start + window.offset - target.info.address);
  return Buffer{Buffer::displace(remote.buffer.base, shift), remote.buffer.count, remote.buffer.type,
                &context};
}

// The key for a direct read or write, or nothing if messages are better. A small access is direct only in a
// passive epoch, where its target may be computing. The target of a dynamic window is asked before each large
// access, so one that is out of range fails before any part is written.
std::optional<RemoteKey> Accesses::key_for(const Target& target, MutableBytes remote, Action action) {
  const Limits& limits = target.channel->peer.link.limits;
  const auto size = static_cast<Size>(remote.size());
  const bool is_large = size >= smallest_direct && limits.prefers_direct(size);
  if (is_dynamic_ && (is_large || size > limits.message)) {
    const Run run{address_of(remote.data()), size};
    const MemoryInfo info = origin_engine_.locate(*target.channel, &run, action);
    if (is_large && info.has_key) return info.key;
  }
  if (target.info.has_key && (is_large || epochs_.is_passive())) return target.info.key;
  return std::nullopt;
}

void Accesses::put(const Buffer& from, const TargetBuffer& to, CompletionCounter* counter) {
  if (to.rank == no_process) return;
  const Target& target = epochs_.open(to.rank);
  const Size size = from.size();
  check_fits(size, "origin's data", packed_size(to), "target's buffer");
  if (size == 0) return;
  team_.endpoint.progress.note_transfer(Movement::put, team_, to.rank, size);
  const Slice remote{resolve(target, to, size, Action::put), 0, size};
  const auto local = from.host_bytes(0, size), there = remote.host_bytes();
  const bool is_plain = local && there;
  if (target.is_mapped) {
    epochs_.note_store();
    if (is_plain)
      std::memmove(there->data(), local->data(), size);
    else
      copy(from, remote.buffer, size);
  } else if (is_plain) {
    const std::optional<RemoteKey> key = key_for(target, *there, Action::put);
    origin_engine_.put(*target.channel, *local, remote.buffer.address(), key, counter);
  } else if (const auto mapped = from.device ? map_gpu(target, remote, from) : std::nullopt) {
    copy(from, *mapped, size);
  } else {
    if (from.device && there) key_for(target, *there, Action::put);  // for its check of the range
    send_fragments(*target.channel, {team_.context, 0, Action::put}, remote, &from, nullptr, counter);
  }
}

void Accesses::get(const Buffer& into, const TargetBuffer& from, CompletionCounter* counter) {
  if (from.rank == no_process) return;
  const Target& target = epochs_.open(from.rank);
  const Size size = packed_size(from);
  check_fits(size, "target's data", into.size(), "origin's buffer");
  if (size == 0) return;
  team_.endpoint.progress.note_transfer(Movement::get, team_, from.rank, size);
  const Slice remote{resolve(target, from, size, Action::get), 0, size};
  const auto local = into.host_bytes(0, size), there = remote.host_bytes();
  const bool is_plain = local && there;
  if (target.is_mapped) {
    if (is_plain)
      std::memmove(local->data(), there->data(), size);
    else
      copy(remote.buffer, into, size);
  } else if (const auto mapped = into.device ? map_gpu(target, remote, into) : std::nullopt) {
    copy(*mapped, into, size);
  } else if (remote.buffer.is_contiguous()) {
    const std::optional<RemoteKey> key = is_plain ? key_for(target, *there, Action::get) : std::nullopt;
    const std::uint64_t address = remote.buffer.address();
    // Not in a dynamic window, where the memory could be detached before a late reply has been sent.
    const Size done = key && !is_dynamic_ ? origin_engine_.get_quickly(*target.channel, *local, address) : 0;
    if (done < size)
      origin_engine_.get(*target.channel, {into, done, size - done}, address + done, key, counter);
  } else {
    send_fragments(*target.channel, {team_.context, 0, Action::get}, remote, nullptr, &into, counter);
  }
}

[[gnu::noinline]] void Accesses::accumulate(const Buffer& operand, const Buffer* result,
                                            const TargetBuffer& at, const Operation& op,
                                            CompletionCounter* counter) {
  if (at.rank == no_process) return;
  const Target& target = epochs_.open(at.rank);
  const Size capacity = packed_size(at);
  const Size combined = operand.size();
  const Size size = result ? capacity : combined;
  check_fits(combined, "origin's data", capacity, "target's buffer");
  if (result) check_fits(capacity, "target's data", result->size(), "result buffer");
  if (size == 0) return;
  team_.endpoint.progress.note_transfer(combined > 0 ? Movement::put : Movement::get, team_, at.rank, size);
  const Datatype& element = element_of(*at.type, operand, op);
  const Action action = result ? Action::get_accumulate : Action::accumulate;
  const Buffer remote = resolve(target, at, size, action);
  const auto apply = [&](const Operation& how, Size first, Size end) {
    if (first == end) return;
    const Slice part{remote, first, end - first};
    const Buffer* data = how.id() == OpId::no_op ? nullptr : &operand;
    if (target.is_mapped) return update_mapped(target, part, data, result, how, element.size());
    send_fragments(*target.channel, {team_.context, 0, action, how.id(), element.id()}, part, data, result,
                   counter);
  };
  apply(op, 0, combined);
  apply(Operation::predefined(OpId::no_op), combined, size);
}

void Accesses::update_mapped(const Target& target, const Slice& part, const Buffer* data,
                             const Buffer* result, const Operation& op, Size element_size) {
  const Size step = locked_step - locked_step % element_size;
  const Size end = part.offset + part.size;
  std::array<std::byte, locked_step> operands;
  std::array<std::byte, locked_step> fetched;
  epochs_.note_store();
  for (Size offset = part.offset; offset < end; offset += step) {
    const Size size = std::min(step, end - offset);
    const std::byte* operand = data ? packed_from({*data, offset, size}, operands.data()) : nullptr;
    {
      const SpinlockUser::Hold hold(spinlocks_, target.view.spinlock);
      if (result) Cursor(part.buffer, offset).pack(fetched.data(), size);
      if (data) op.accumulate(operand, part.buffer, offset, size);
    }
    if (result) Cursor(*result, offset).unpack(fetched.data(), size);
  }
}

// Cuts the access into messages. Each carries its part of `data`, if that is given, and is answered with its
// part of `result`, if that is given.
void Accesses::send_fragments(Channel& channel, RmaHeader header, const Slice& target, const Buffer* data,
                              const Buffer* result, CompletionCounter* counter) {
  std::vector<std::byte> payload;
  const auto send = [&](Bytes bytes, Size offset, Size size) {
    if (result)
      origin_engine_.send_request(channel, header, bytes, {*result, offset, size}, counter);
    else
      origin_engine_.send_write(channel, header, bytes);
  };
  const Size element = Datatype::predefined(header.type).size();
  const Size capacity = channel.peer.link.limits.message;

  if (data && target.buffer.is_contiguous()) {
    const Size step = capacity - capacity % element;
    if (!data->host_bytes()) payload.resize(std::min(step, target.size));
    for (Size offset = target.offset, end = offset + target.size; offset < end; offset += step) {
      const Size size = std::min(step, end - offset);
      header.address = target.buffer.address() + offset;
      send(bytes_at(packed_from({*data, offset, size}, payload.data()), size), offset, size);
    }
    return;
  }
  header.has_run_list = true;
  cut_into_runs(target, element, capacity, [&](Runs runs, Size offset, Size size) {
    header.address = runs.size();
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

void Accesses::compare_and_swap(const Buffer& value, const Buffer& expected, const Buffer& result,
                                const TargetBuffer& at) {
  const Target& target = epochs_.open(at.rank);
  const Size size = at.type->size();
  const Buffer place = resolve(target, at, size, Action::compare_and_swap);
  // Copied, because programs pass one variable as both the expected value and the result.
  std::array<std::byte, 3 * largest_element> operands;
  value.copy_out(0, operands.data(), size);
  expected.copy_out(0, operands.data() + size, size);
  const Bytes both = bytes_at(operands.data(), 2 * size);
  if (!target.is_mapped) {
    const RmaHeader header{team_.context, place.address(), Action::compare_and_swap};
    return origin_engine_.send_request(*target.channel, header, both, Slice::of(result), nullptr);
  }
  epochs_.note_store();
  std::byte* const before = operands.data() + 2 * size;
  const SpinlockUser::Hold hold(spinlocks_, target.view.spinlock);
  swap_if_equal(place, both, before);
  result.copy_in(0, before, size);
}

RequestPtr Accesses::with_request(int rank, FunctionRef<void(CompletionCounter*)> access) {
  RequestPtr request = origin_engine_.request_for(rank, access);
  epochs_.poll_sometimes();
  if (request->is_done() && !request->error()) return nullptr;
  return request;
}

}  // namespace weft::rma
