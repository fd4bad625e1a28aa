#include "transport/shm/link.hpp"

#include <unistd.h>

#include "base/copy_bytes.hpp"
#include "os/processor.hpp"

namespace weft::shm {
namespace {

// The bytes of a payload that are handed to the reader at a time. Steps are larger for rep movsb, which is
// slow to start, and for uncached stores, which end in a costly fence.
Size step_for(const NodePolicy& policy, Size size, Stores stores) {
  const Size least = policy.pipeline_step_min * (stores == Stores::plain ? 1 : 2);
  const Size most = policy.pipeline_step_max * (stores == Stores::string ? 2 : 1);
  return round_up(std::max(least, std::min(size / 4, most)), 4 * KiB);
}

}  // namespace

ShmLink::ShmLink(LinkContext& context, int peer_index, const Limits& link_limits)
    : Link(context.memory.process_at(peer_index), link_limits),
      bounce_buffers(context.pool, context.memory.local_count(), context.policy),
      ring_(&context.layout.shared_ring(peer_index)),
      sender_(static_cast<std::uint16_t>(context.memory.local_index() + 1)),
      doorbell_(context.memory.doorbell().record(peer_index)),
      peer_index_(peer_index),
      context_(context) {
  const int own_index = context.memory.local_index();
  if (RingSlot* slot = context.layout.ping_pong_slot(own_index, peer_index))
    own_index < peer_index ? ping_pong.hold(*slot) : ping_pong.await(*slot);
}

inline RingSlot& ShmLink::slot_for(std::uint32_t position) {
  carrier_ = nullptr;
  if (!is_private_) return ring_->slot_at(position);
  if (RingSlot* slot = ping_pong.take()) return *slot;
  os::prefetch_for_writing(&ring_->slot_at(position + std::uint32_t{NodePolicy::slot_prefetch_distance}));
  return ring_->slot_at(position);
}

inline void ShmLink::publish(RingSlot& slot, std::uint32_t position, const Header& header,
                             std::uint32_t size) {
  // The caller has just stored the header word by word, and a wider load would wait for those stores.
  const volatile std::uint64_t* words = header.words.data();
  slot.header.words[0] = words[0];
  slot.header.words[1] = words[1];
  slot.header.words[2] = words[2];
  slot.size = size;
  slot.stamp.store(RingPosition{position, 0}.stamp_for(sender_), std::memory_order_release);
}

inline void ShmLink::after_send(Size size) {
  ++messages_;
  bytes_ += size;
  context_.memory.doorbell().ring_if_asleep(doorbell_, is_quiet_);
}

[[gnu::always_inline]] inline void ShmLink::publish_inline(std::uint32_t position, const Header& header,
                                                           Bytes payload) {
  const auto size = static_cast<Size>(payload.size());
  const bool may_carry = size <= piggyback_size && is_private_ && !ping_pong.is_held();
  RingSlot& slot = slot_for(position);
  copy_bytes(slot.payload, payload.data(), size);
  if (may_carry) {
    slot.piggyback.size_plus_one = 0;
    carrier_ = &slot;
    carrier_first_word_ = header.words[0];
    carrier_last_word_ = header.words[2];
  }
  publish(slot, position, header, static_cast<std::uint32_t>(size));
}

inline void ShmLink::send_piggybacked(const Header& header, Bytes payload) {
  Piggyback& piggyback = std::exchange(carrier_, nullptr)->piggyback;
  copy_bytes(piggyback.payload, payload.data(), static_cast<Size>(payload.size()));
  piggyback.middle_word = header.words[1];
  piggyback.ready().store(static_cast<std::uint32_t>(payload.size() + 1), std::memory_order_release);
}

Sent ShmLink::try_send(const Header& header, Bytes payload) {
  if (carrier_ && payload.size() <= piggyback_size && header.words[0] == carrier_first_word_ &&
      header.words[2] == carrier_last_word_ && !ping_pong.is_held()) {
    send_piggybacked(header, payload);
  } else if (payload.size() <= inline_size && next_.slot != slot_end_) [[likely]] {
    publish_inline(next_.slot++, header, payload);
  } else {
    return send_with_claim(header, payload);
  }
  after_send(static_cast<Size>(payload.size()));
  return Sent::yes;
}

Sent ShmLink::try_send_quietly(const Header& header) {
  is_quiet_ = true;
  const Sent sent = try_send(header, {});
  is_quiet_ = false;
  return sent;
}

[[gnu::noinline]] Sent ShmLink::send_with_claim(const Header& header, Bytes payload) {
  const auto size = static_cast<Size>(payload.size());
  if (!claim(size)) return Sent::full;
  if (payload.size() <= inline_size)
    publish_inline(claim_.slot, header, payload);
  else
    publish_large(header, payload);
  after_send(size);
  return Sent::yes;
}

void ShmLink::give_back(Bytes payload) {
  bounce_buffers.on_read(context_.layout.bounce_buffer_at(payload.data()), static_cast<Size>(payload.size()));
}

void ShmLink::publish_large(const Header& header, Bytes payload) {
  const auto size = static_cast<Size>(payload.size());
  const NodePolicy& policy = context_.policy;
  const bool is_far = context_.memory.is_far(distance_, peer_index_, size);
  const Stores stores = claimed_buffer_ == BounceBuffer::none ? stores_for(policy, size, is_far)
                                                              : stores_for_own_lines(policy, size);
  const Size step = step_for(policy, size, stores);
  std::byte* space = claimed_space(size);
  RingSlot& slot = slot_for(claim_.slot);
  for (Size done = 0; done < size; done += step) {
    const Size part = std::min(step, size - done);
    copy_to_shared(policy, space + done, payload.data() + done, part, stores);
    slot.filled().store(static_cast<std::uint32_t>(done + part), std::memory_order_release);
    if (done > 0) continue;
    slot.large.position = claim_.byte_offset;
    slot.large.stores = stores;
    slot.large.buffer = claimed_buffer_;
    publish(slot, claim_.slot, header, static_cast<std::uint32_t>(size));
  }
  // The next payload is likely to be as long. Its cache lines can be fetched while this rank waits for a
  // reply.
  if (!is_private_ || claimed_buffer_ != BounceBuffer::none || size > policy.buffer_prefetch_max) return;
  const std::byte* next_space = ring_->payload_at(next_, size, capacity_);
  for (Size at = 0; at < size; at += cache_line) os::prefetch_for_writing(next_space + at);
}

std::byte* ShmLink::reserve(Size size) {
  if (!claim(size)) return nullptr;
  return size <= inline_size ? staged_.data() : claimed_space(size);
}

void ShmLink::commit(const Header& header, Size size) {
  if (static_cast<std::size_t>(size) <= inline_size) {
    publish_inline(claim_.slot, header, bytes_at(staged_.data(), size));
  } else {
    RingSlot& slot = slot_for(claim_.slot);
    // An exclusive read of packed data is a pass of its own. For a long payload that pays only in a ring
    // whose reader may be far, so the others are read as if rep movsb had written them.
    const NodePolicy& policy = context_.policy;
    const bool may_be_far =
        policy.far_latency == NodePolicy::never || context_.memory.is_far(distance_, peer_index_, size);
    const bool is_exclusive =
        size < policy.large_payload || (claimed_buffer_ == BounceBuffer::none && may_be_far);
    const Stores read_as = is_exclusive ? Stores::plain : Stores::string;
    slot.large = {static_cast<std::uint32_t>(size), claim_.byte_offset, read_as, claimed_buffer_};
    publish(slot, claim_.slot, header, static_cast<std::uint32_t>(size));
  }
  after_send(size);
}

// True if this sender deserves a private ring. Large payloads soon fill the shared ring, but they count only
// if there are private rings for all, so that they cannot take those of frequent senders.
bool ShmLink::is_busy(Size size) const {
  return messages_ - busy_since_ >= context_.policy.private_ring_after ||
         (busy_since_ == 0 && bytes_ + size >= context_.policy.large_payload &&
          context_.memory.local_count() - 1 <= context_.layout.private_rings());
}

bool ShmLink::claim(Size size) {
  assert(size <= largest_payload);
  if (size > context_.layout.largest_private_payload())
    close_private_ring();
  else if (!is_private_ && is_busy(size))
    switch_to_private_ring();
  const bool bounces = would_bounce(size);
  if (size <= capacity_ / 2 && claim_in_ring(bounces ? 0 : size)) {
    claimed_buffer_ = bounces ? bounce_buffers.take() : BounceBuffer::none;
    return true;
  }

  refused_size_ = size;
  ring_->blocked_writer.store(sender_, std::memory_order_relaxed);
  if (!is_linked()) context_.blocked.push_back(*this);
  context_.memory.doorbell().ring_if_asleep(doorbell_);  // the ring may be full of quiet messages
  return false;
}

std::byte* ShmLink::claimed_space(Size size) const {
  if (claimed_buffer_ == BounceBuffer::none) return ring_->payload_at(claim_, size, capacity_);
  return context_.layout.payload_in(claimed_buffer_);
}

// True if a payload should go in a bounce buffer. For a short one, the ring's lines are already prefetched,
// so a bounce buffer is better only if this core has just read as many of its lines.
bool ShmLink::would_bounce(Size size) const {
  if (!is_private_ || size <= inline_size || !bounce_buffers.has_one()) return false;
  return size > context_.policy.buffer_prefetch_max || size <= bounce_buffers.last_read();
}

void ShmLink::note_freed(RingPosition freed) {
  assert(is_private_);
  freed_ = freed;
  slot_end_ = freed.slot + slot_count - 1;
}

// Starts the next lap early if the byte array is empty. Going round all of it would cost page faults and
// cache for each peer. The check fetches a line from the reader, so it is made once in `interval` bytes.
void ShmLink::rewind_if_empty(Size size) {
  // Over the first messages, the page faults of a long interval would cost more than the checks.
  const Size interval = messages_ < 256 ? 4 * KiB : NodePolicy::ring_rewind_interval;
  const std::uint32_t used = next_.byte_offset & (capacity_ - 1);
  if (used < interval / 2 || (used & (interval - 1)) + size < interval) return;
  const RingPosition freed = ring_->freed.load(std::memory_order_acquire);
  if (freed.byte_offset != next_.byte_offset ||
      !next_.after(0, capacity_).is_within_a_lap_of(freed, capacity_))
    return;
  // The reader learns of the jump from the next payload's slot. Claiming space for that payload cannot fail.
  next_.byte_offset += capacity_ - used;
  note_freed({freed.slot, next_.byte_offset});
}

bool ShmLink::claim_in_private_ring(Size size) {
  if (size > inline_size) rewind_if_empty(size);
  const RingPosition end = next_.after(size, capacity_);
  if (!end.is_within_a_lap_of(freed_, capacity_)) {
    note_freed(ring_->freed.load(std::memory_order_acquire));
    if (!end.is_within_a_lap_of(freed_, capacity_)) return false;
  }
  claim_ = std::exchange(next_, end);
  return true;
}

bool ShmLink::claim_in_shared_ring(Size size) {
  claim_ = ring_->claimed.load(std::memory_order_relaxed);
  std::atomic<std::uint64_t>& intent = context_.layout.intent_of(sender_ - 1);
  RingPosition end{};
  do {
    end = claim_.after(size, shared_capacity);
    const bool fits = end.is_within_a_lap_of(ring_->freed.load(std::memory_order_acquire), shared_capacity);
    intent.store(fits ? AreaLayout::intent(peer_index_, claim_.slot) : 0, std::memory_order_release);
    if (!fits) return false;
  } while (!ring_->claimed.compare_exchange_weak(claim_, end, std::memory_order_release,
                                                 std::memory_order_relaxed));
  return true;
}

bool ShmLink::on_peer_died() {
  const Ring& own = context_.layout.shared_ring(sender_ - 1);
  context_.dying.push_back({this, own.claimed.load(std::memory_order_acquire)});
  return incoming.is_dead = true;
}

void ShmLink::switch_to_private_ring() {
  if (!context_.layout.has_free_ring(peer_index_)) {
    busy_since_ = messages_;
    return;
  }
  if (!claim_in_shared_ring(0)) return;
  // The claimed slot must be published even if no private ring is left. Number 0 is then ignored by the
  // reader.
  const int number = context_.layout.claim_ring(peer_index_);
  publish(slot_for(claim_.slot), claim_.slot, {{static_cast<std::uint64_t>(number), next_.slot}},
          ring_switch);
  if (number == 0) return;
  is_private_ = true;
  ring_ = &context_.layout.private_ring(peer_index_, number);
  capacity_ = context_.layout.private_capacity();
  // Slot numbers continue from the previous ring. If they restarted, a reader that is still draining that
  // ring could take a new message in the ping-pong slot for its next one.
  next_.byte_offset = 0;
  ring_->freed.store(next_, std::memory_order_relaxed);
  ring_->blocked_writer.store(0, std::memory_order_relaxed);
  note_freed(next_);
}

void ShmLink::close_private_ring() {
  busy_since_ = messages_;
  if (!is_private_ || !send_control(ring_close)) return;
  is_private_ = false;
  ring_ = &context_.layout.shared_ring(peer_index_);
  capacity_ = shared_capacity;
  slot_end_ = next_.slot;
  bounce_buffers.release();
}

bool ShmLink::send_control(Control control) {
  if (!claim_in_ring(0)) return false;
  publish(slot_for(claim_.slot), claim_.slot, {}, control);
  context_.memory.doorbell().ring_if_asleep(doorbell_, true);
  return true;
}

bool ShmLink::has_space() const {
  const RingPosition next = is_private_ ? next_ : ring_->claimed.load(std::memory_order_relaxed);
  // A payload that is too large for a private ring waits there only for the slot that closes it.
  const bool needs_only_slot = refused_size_ > capacity_ / 2 || would_bounce(refused_size_);
  return next.after(needs_only_slot ? 0 : refused_size_, capacity_)
      .is_within_a_lap_of(ring_->freed.load(std::memory_order_relaxed), capacity_);
}

void ShmLink::unblock() {
  unlink();
  if (is_private_) ring_->blocked_writer.store(0, std::memory_order_relaxed);
}

bool ShmLink::read(MutableBytes into, std::uint64_t address, const RemoteKey&, Completion& done) {
  return transfer(::process_vm_readv, into, address, done);
}

bool ShmLink::write(Bytes from, std::uint64_t address, const RemoteKey&, Completion& done) {
  const MutableBytes only_read(const_cast<std::byte*>(from.data()), from.size());
  return transfer(::process_vm_writev, only_read, address, done);
}

// Cross-memory attach (CMA): one copy by the kernel between two processes. A security policy can forbid it at
// any moment, and it cannot reach into another pid namespace. The caller then sends messages.
bool ShmLink::transfer(decltype(::process_vm_readv) copy, MutableBytes local, std::uint64_t address,
                       Completion& done) {
  if (!attach_pid_) attach_pid_ = context_.may_attach ? context_.memory.find_process(peer_index_).pid : 0;
  // One call moves less than 2 GiB.
  for (std::size_t at = 0; *attach_pid_ != 0 && at < local.size();) {
    const iovec here{local.data() + at, local.size() - at};
    const iovec there{reinterpret_cast<void*>(address + at), here.iov_len};
    if (const ssize_t moved = TEMP_FAILURE_RETRY(copy(*attach_pid_, &here, 1, &there, 1, 0)); moved > 0)
      at += moved;
    else
      attach_pid_ = 0;
  }
  if (*attach_pid_ == 0) return false;
  bytes_ += static_cast<Size>(local.size());
  context_.memory.advance_echo();
  context_.finished.add(done);
  return true;
}

}  // namespace weft::shm
