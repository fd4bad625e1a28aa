#include "transport/shm/link.hpp"

#include "base/copy_bytes.hpp"
#include "os/prefetch.hpp"

namespace weft::shm {
namespace {

constexpr std::uint32_t slots_claimed_ahead = NodePolicy::slot_prefetch_distance;
constexpr Size bytes_between_rewinds = NodePolicy::ring_rewind_interval;

// The reader starts on a payload once this much of it is there. String moves are slow to start, and uncached
// stores end in a costly fence.
Size step_for(const NodePolicy& policy, Size size, Stores stores) {
  const Size least = policy.pipeline_step_min * (stores == Stores::plain ? 1 : 2);
  const Size most = policy.pipeline_step_max * (stores == Stores::string ? 2 : 1);
  return round_up(std::max(least, std::min(size / 4, most)), 4 * KiB);
}

}  // namespace

ShmLink::ShmLink(Node& node, int peer_index, const Limits& offered)
    : Link(node.memory.process_at(peer_index), offered),
      crates(node.stock, node.memory.local_count(), node.policy),
      ring_(&node.mailboxes.inbox(peer_index)),
      sender_(static_cast<std::uint16_t>(node.memory.local_index() + 1)),
      doorbell_(node.memory.doorbell().record(peer_index)),
      distance_(node.memory.distance_to(peer_index)),
      peer_index_(peer_index),
      node_(node) {}

inline Slot& ShmLink::slot_for(std::uint32_t position) {
  host_ = nullptr;
  if (!is_private_) return ring_->slot_at(position);
  if (Slot* slot = shuttle.take()) return *slot;
  os::prefetch_for_writing(&ring_->slot_at(position + slots_claimed_ahead));
  return ring_->slot_at(position);
}

inline void ShmLink::publish(Slot& slot, std::uint32_t position, const Header& header, std::uint32_t size) {
  // Word by word, as the header was just stored: a wider load would wait for those stores to finish.
  const volatile std::uint64_t* words = header.words.data();
  slot.header.words[0] = words[0];
  slot.header.words[1] = words[1];
  slot.header.words[2] = words[2];
  slot.size = size;
  slot.stamp.store({Position{position, 0}.turn(), sender_}, std::memory_order_release);
}

inline void ShmLink::count(Size size) {
  ++messages_;
  bytes_ += size;
  node_.memory.doorbell().ring_if_asleep(doorbell_);
}

[[gnu::always_inline]] inline void ShmLink::publish_inline(std::uint32_t position, const Header& header,
                                                           Bytes payload) {
  const auto size = static_cast<Size>(payload.size());
  const bool may_host = size <= rider_size && is_private_ && !shuttle.is_held();
  Slot& slot = slot_for(position);
  copy_bytes(slot.payload, payload.data(), size);
  if (may_host) {
    slot.rider.size_and_one = 0;
    host_ = &slot;
    host_first_word_ = header.words[0];
    host_last_word_ = header.words[2];
  }
  publish(slot, position, header, static_cast<std::uint32_t>(size));
}

inline void ShmLink::ride(const Header& header, Bytes payload) {
  Rider& rider = std::exchange(host_, nullptr)->rider;
  copy_bytes(rider.payload, payload.data(), static_cast<Size>(payload.size()));
  rider.middle_word = header.words[1];
  rider.ready().store(static_cast<std::uint32_t>(payload.size() + 1), std::memory_order_release);
}

Sent ShmLink::try_send(const Header& header, Bytes payload) {
  if (host_ && payload.size() <= rider_size && header.words[0] == host_first_word_ &&
      header.words[2] == host_last_word_ && !shuttle.is_held()) {
    ride(header, payload);
  } else if (payload.size() <= inline_size && next_.slot != slot_end_) [[likely]] {
    publish_inline(next_.slot++, header, payload);
  } else {
    return send_with_claim(header, payload);
  }
  count(static_cast<Size>(payload.size()));
  return Sent::yes;
}

[[gnu::noinline]] Sent ShmLink::send_with_claim(const Header& header, Bytes payload) {
  const auto size = static_cast<Size>(payload.size());
  if (!claim(size)) return Sent::full;
  if (payload.size() <= inline_size)
    publish_inline(claim_.slot, header, payload);
  else
    publish_bulk(header, payload);
  count(size);
  return Sent::yes;
}

bool ShmLink::reads_best_while_sending(Size size) {
  return size <= node_.policy.far_single_copy_max && is_far_for(size);
}

void ShmLink::give_back(Bytes payload) {
  crates.on_read(node_.mailboxes.crate_at(payload.data()), static_cast<Size>(payload.size()));
}

bool ShmLink::is_far_for(Size size) { return node_.memory.is_far(distance_, peer_index_, size); }

void ShmLink::publish_bulk(const Header& header, Bytes payload) {
  const auto size = static_cast<Size>(payload.size());
  const NodePolicy& policy = node_.policy;
  const bool is_far = is_far_for(size);
  const Stores stores =
      claimed_crate_ == Crate::none ? stores_for(policy, size, is_far) : stores_for_own_lines(policy, size);
  const Size step = step_for(policy, size, stores);
  std::byte* room = claimed_room(size);
  Slot& slot = slot_for(claim_.slot);
  for (Size done = 0; done < size; done += step) {
    const Size part = std::min(step, size - done);
    copy_to_shared(policy, room + done, payload.data() + done, part, stores);
    slot.filled().store(static_cast<std::uint32_t>(done + part), std::memory_order_release);
    if (done > 0) continue;
    slot.bulk.position = claim_.bulk;
    slot.bulk.stores = stores;
    slot.bulk.crate = claimed_crate_;
    publish(slot, claim_.slot, header, static_cast<std::uint32_t>(size));
  }
  // The next payload is likely to be as long, and its lines can come while this rank waits for an answer.
  if (!is_private_ || claimed_crate_ != Crate::none || size > policy.buffer_prefetch_max) return;
  const std::byte* next_room = ring_->payload_at(next_, size);
  for (Size at = 0; at < size; at += cache_line) os::prefetch_for_writing(next_room + at);
}

std::byte* ShmLink::reserve(Size size) {
  if (!claim(size)) return nullptr;
  return size <= inline_size ? staged_.data() : claimed_room(size);
}

void ShmLink::commit(const Header& header, Size size) {
  if (static_cast<std::size_t>(size) <= inline_size) {
    publish_inline(claim_.slot, header, bytes_at(staged_.data(), size));
  } else {
    Slot& slot = slot_for(claim_.slot);
    slot.bulk = {static_cast<std::uint32_t>(size), claim_.bulk, Stores::plain, claimed_crate_};
    publish(slot, claim_.slot, header, static_cast<std::uint32_t>(size));
  }
  count(size);
}

// Large payloads soon fill an inbox, but must not take the rings that frequent senders might need.
bool ShmLink::is_busy(Size size) const {
  return messages_ >= node_.policy.private_ring_after ||
         (bytes_ + size >= node_.policy.large_payload &&
          node_.memory.local_count() - 1 <= most_private_rings);
}

bool ShmLink::claim(Size size) {
  if (may_move_ && is_busy(size)) move_to_private_ring();
  const bool is_crated = would_crate(size);
  const Size in_ring = is_crated ? 0 : size;
  if (is_private_ ? claim_in_private_ring(in_ring) : claim_in_inbox(in_ring)) {
    claimed_crate_ = is_crated ? crates.take() : Crate::none;
    return true;
  }

  refused_size_ = size;
  ring_->blocked_writer.store(sender_, std::memory_order_relaxed);
  if (!is_linked()) node_.blocked.push_back(*this);
  return false;
}

std::byte* ShmLink::claimed_room(Size size) const {
  if (claimed_crate_ == Crate::none) return ring_->payload_at(claim_, size);
  return node_.mailboxes.payload_in(claimed_crate_);
}

// A short payload's lines in the ring are claimed ahead, so a crate must offer them all. Uncached stores gain
// nothing from lines that are in this core's cache.
bool ShmLink::would_crate(Size size) const {
  if (!is_private_ || size <= inline_size || !crates.has_one()) return false;
  return size <= node_.policy.buffer_prefetch_max ? size <= crates.last_read() : !distance_.is_far();
}

void ShmLink::note_freed(Position freed) {
  freed_ = freed;
  slot_end_ = freed.slot + slot_count - 1;
}

// Going round the whole ring would touch 256 KiB for each peer, which costs page faults and then cache.
// Asking whether the ring is empty costs a line's trip, so that is done only now and then.
void ShmLink::rewind_if_empty(Size size) {
  const std::uint32_t used = next_.bulk % bulk_size;
  if (used < bytes_between_rewinds / 2 || used % bytes_between_rewinds + size < bytes_between_rewinds) return;
  const Position freed = ring_->freed.load(std::memory_order_acquire);
  if (freed.slot != next_.slot) return;
  // The reader learns of the jump from the payload that is claimed next, which now cannot fail.
  next_.bulk += bulk_size - used;
  note_freed(next_);
}

bool ShmLink::claim_in_private_ring(Size size) {
  if (size > inline_size) rewind_if_empty(size);
  const Position end = next_.after(size);
  if (!end.is_within_a_lap_of(freed_)) {
    note_freed(ring_->freed.load(std::memory_order_acquire));
    if (!end.is_within_a_lap_of(freed_)) return false;
  }
  claim_ = std::exchange(next_, end);
  return true;
}

bool ShmLink::claim_in_inbox(Size size) {
  claim_ = ring_->claimed.load(std::memory_order_relaxed);
  Position end{};
  do {
    end = claim_.after(size);
    if (!end.is_within_a_lap_of(ring_->freed.load(std::memory_order_acquire))) return false;
  } while (!ring_->claimed.compare_exchange_weak(claim_, end, std::memory_order_relaxed));
  return true;
}

void ShmLink::move_to_private_ring() {
  if (!claim_in_inbox(0)) return;
  may_move_ = false;
  // The slot is claimed and must be filled. If no ring is left, the marker names the inbox and does nothing.
  const int number = node_.mailboxes.claim_ring(peer_index_);
  publish(ring_->slot_at(claim_.slot), claim_.slot, {{static_cast<std::uint64_t>(number)}}, ring_marker);
  if (number == 0) return;
  is_private_ = true;
  ring_ = &node_.mailboxes.ring(peer_index_, number);
  note_freed({});
  if (node_.memory.local_index() < peer_index_) shuttle.hold(ring_->shuttle);
}

bool ShmLink::has_room() const {
  const Position next = is_private_ ? next_ : ring_->claimed.load(std::memory_order_relaxed);
  return next.after(would_crate(refused_size_) ? 0 : refused_size_)
      .is_within_a_lap_of(ring_->freed.load(std::memory_order_relaxed));
}

void ShmLink::unblock() {
  unlink();
  if (is_private_) ring_->blocked_writer.store(0, std::memory_order_relaxed);
}

bool ShmLink::read(MutableBytes into, std::uint64_t address, const RemoteKey&, Completion& done) {
  return transfer(CopyDirection::read, into, address, done);
}

bool ShmLink::write(Bytes from, std::uint64_t address, const RemoteKey&, Completion& done) {
  const MutableBytes only_read(const_cast<std::byte*>(from.data()), from.size());
  return transfer(CopyDirection::write, only_read, address, done);
}

bool ShmLink::transfer(CopyDirection direction, MutableBytes local, std::uint64_t address, Completion& done) {
  if (!attach_pid_) attach_pid_ = node_.may_attach ? node_.memory.find_process(peer_index_).pid : 0;
  if (*attach_pid_ == 0 || !copy_across(direction, *attach_pid_, local, address)) {
    attach_pid_ = 0;
    return false;
  }
  bytes_ += static_cast<Size>(local.size());
  node_.memory.advance_echo();
  node_.finished.add(done);
  return true;
}

}  // namespace weft::shm
