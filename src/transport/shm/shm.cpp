// The receiving side of the shared-memory transport, and its table of links.
#include "transport/shm/shm.hpp"

#include <sys/prctl.h>

#include <cassert>
#include <cstdlib>
#include <unordered_map>

#include "bootstrap/job_variables.hpp"
#include "transport/shm/link.hpp"

namespace weft::shm {
namespace {

// A reader wakes only the last writer that found its shared ring full. The others look again this often.
constexpr os::Nanoseconds shared_ring_retry = 4 * os::millisecond;

// Valgrind does not see what another process writes into this one, and would take it for uninitialised.
bool is_under_valgrind() {
  const char* preloads = std::getenv("LD_PRELOAD");
  return preloads && std::string_view(preloads).find("vgpreload_memcheck") != std::string_view::npos;
}

// Under Yama this admits the launcher's descendants, which are this job's ranks, and nobody else.
void allow_cross_memory_attach() {
  if (std::getenv(job_variable::agent)) return;  // NodeMonitor has named the agent
  if (const pid_t launcher = ::getppid(); launcher > 1) ::prctl(PR_SET_PTRACER, launcher);
}

struct RingReader {
  Ring* ring = nullptr;
  RingPosition next{};
  ShmLink* from = nullptr;  // null for the shared ring, where each slot names its sender, and once closed
  int number = 0;           // of a private ring
  std::uint32_t capacity = shared_capacity;
  RingSlot* carrier = nullptr;  // the latest slot, if a message may still be piggybacked on it

  // The state of a large payload that is still being written. `target` is its Sink::receive_buffer.
  bool is_receiving = false;
  bool bypasses_caches = false;
  std::byte* target = nullptr;
  Size copied = 0;
  // The contiguous range of memory that the latest payloads were copied to.
  const std::byte* run_end = nullptr;
  Size run_length = 0;
  // The last review that found the ring busy (`never` after a recall), and `next.slot` at that review.
  Size busy_review = 0;
  std::uint32_t busy_slot = 0;

  // The slot of the next message, or null if none has come. For a piggybacked message it is `carrier`.
  RingSlot* next_slot() const {
    if (has_piggyback()) return carrier;
    RingSlot* slot = &ring->slot_at(next.slot);
    if (slot->stamp.load(std::memory_order_acquire).sender == 0)
      slot = from ? from->ping_pong.arrived(next.stamp_for(from->peer_index() + 1)) : nullptr;
    // A message may have been piggybacked since the first check, and it comes before the one in `slot`.
    return slot && has_piggyback() ? carrier : slot;
  }
  bool has_piggyback() const {
    return carrier && carrier->piggyback.ready().load(std::memory_order_acquire) != 0;
  }
};

class ShmTransport final : public Transport {
 public:
  ShmTransport(NodeMemory& memory, const Settings& settings)
      : context_{memory, settings.shm_cma && !is_under_valgrind()},
        limits_{.eager = memory.policy().eager_limit,
                .message = memory.policy().fragment_size,
                .direct = memory.policy().single_copy_min,
                .copies_by_cpu = true} {
    readers_[0].ring = &context_.layout.shared_ring(memory.local_index());
  }

  std::string_view name() const override { return "shm"; }
  std::string address() const override { return {}; }

  Link* connect(ProcessId peer) override {
    const auto index = context_.memory.local_index_of(peer);
    return index ? &link_to(*index) : nullptr;
  }

  bool poll(Sink& sink) override {
    bool worked = false;
    for (int i = reader_count_ - 1; i >= 0; --i)
      if (RingSlot* slot = readers_[i].next_slot()) worked |= drain(readers_[i], slot, sink);
    if (!context_.blocked.empty() || !context_.finished.empty() || !context_.dying.empty()) [[unlikely]]
      worked |= report_link_events(sink);
    return worked;
  }

  bool prepare_to_sleep(Wakeup& wakeup) override {
    context_.memory.doorbell().listen(wakeup);
    for (const ShmLink& link : context_.blocked) {
      if (link.has_space()) return false;
      if (!link.has_private_ring()) wakeup.sleep_at_most(shared_ring_retry);
    }
    if (!context_.dying.empty()) wakeup.sleep_at_most(shared_ring_retry);
    return context_.finished.empty() &&
           std::none_of(readers_.begin(), readers_.begin() + reader_count_, has_work);
  }
  void woke() override { context_.memory.doorbell().drain(); }

  // Cross-memory attach needs only the address, so the key is empty.
  std::optional<RemoteKey> expose(MutableBytes) override {
    if (!context_.may_attach) return std::nullopt;
    if (!std::exchange(allows_attach_, true)) allow_cross_memory_attach();
    return RemoteKey{};
  }

  // What was sent already lies in the receivers' memory.
  bool close() override {
    context_.memory.doorbell().stop_relay();
    return true;
  }

  std::vector<Traffic> traffic() const override {
    Traffic total;
    for (const auto& [index, link] : links_) {
      total.messages += link.messages_sent();
      total.bytes += link.bytes_sent();
    }
    return {total};
  }

 private:
  ShmLink& link_to(int index) { return links_.try_emplace(index, context_, index, limits_).first->second; }

  static bool has_work(const RingReader& reader) {
    RingSlot* slot = reader.next_slot();
    return slot && (!reader.is_receiving || slot->filled().load(std::memory_order_relaxed) == slot->size);
  }

  // Delivers the messages of one ring, beginning with `slot`. It stops after one lap, so that a flood cannot
  // keep the caller here.
  bool drain(RingReader& reader, RingSlot* slot, Sink& sink) {
    Ring& ring = *reader.ring;
    std::uint32_t taken = 0;
    while (take(reader, *slot, sink) && ++taken < slot_count && sink.expects_more() &&
           (slot = reader.next_slot()))
      continue;
    if (taken == 0) return false;
    ring.freed.store(reader.next, std::memory_order_release);
    if (const std::uint32_t writer = ring.blocked_writer.load(std::memory_order_relaxed)) [[unlikely]] {
      if (!reader.from) ring.blocked_writer.store(0, std::memory_order_relaxed);
      context_.memory.wake(static_cast<int>(writer) - 1);
    }
    if (!reader.from && reader.number != 0) [[unlikely]]
      release(reader);
    return true;
  }

  void release(RingReader& reader) {
    context_.layout.release_ring(context_.memory.local_index(), reader.number);
    reader = readers_[--reader_count_];
  }

  bool is_dead(int index) const {
    const auto link = links_.find(index);
    return link != links_.end() && link->second.incoming.is_dead;
  }

  // True if the next slot of the shared ring is claimed by a rank that has died before it had filled it.
  bool is_abandoned(const RingReader& reader) const {
    if (reader.ring->claimed.load(std::memory_order_acquire).slot == reader.next.slot) return false;
    const std::uint64_t intent = AreaLayout::intent(context_.memory.local_index(), reader.next.slot);
    for (int index = 0; index < context_.memory.local_count(); ++index)
      if (context_.layout.intent_of(index).load(std::memory_order_acquire) == intent && !is_dead(index))
        return false;
    const int sender = reader.ring->slot_at(reader.next.slot).stamp.load(std::memory_order_acquire).sender;
    return sender == 0 || (is_dead(sender - 1) && !has_work(reader));
  }

  // Skips what dead ranks have left half written. A link fails once all that its peer had sent is delivered.
  bool clear_after_deaths(Sink& sink) {
    bool worked = false;
    const auto skip = [&](RingReader& reader) {
      reader.ring->slot_at(reader.next.slot++).stamp.store({}, std::memory_order_relaxed);
      reader.is_receiving = false;
      worked = true;
    };
    for (int i = reader_count_ - 1; i > 0; --i) {
      if (!readers_[i].from->incoming.is_dead || has_work(readers_[i])) continue;
      readers_[i].from->incoming.has_private_ring = false;
      skip(readers_[i]);
      release(readers_[i]);
    }
    RingReader& shared = readers_[0];
    while (is_abandoned(shared)) skip(shared);
    for (const auto& [link, end] : std::exchange(context_.dying, {})) {
      if (static_cast<std::int32_t>(shared.next.slot - end.slot) < 0 || link->incoming.has_private_ring) {
        context_.dying.emplace_back(link, end);
        continue;
      }
      // A skipped slot does not say how many bytes were claimed with it.
      if (static_cast<std::int32_t>(shared.next.byte_offset - end.byte_offset) < 0)
        shared.next.byte_offset = end.byte_offset;
      if (link->is_linked()) link->unblock();
      sink.on_failure(*link, Error(ErrorClass::proc_failed, "it has died"));
      worked = true;
    }
    shared.ring->freed.store(shared.next, std::memory_order_release);
    return worked;
  }

  // The sender of a slot of the shared ring. Null while its earlier messages wait in a ring that it has
  // closed.
  ShmLink* sender_in_turn(const RingSlot& slot) {
    ShmLink& from = link_to(slot.stamp.load(std::memory_order_relaxed).sender - 1);
    if (from.incoming.has_private_ring) return nullptr;
    if (!readers_[0].is_receiving && slot.size <= context_.layout.largest_private_payload() &&
        ++from.incoming.shared_messages >= context_.policy.ring_review_interval)
      review_rings(from);
    return &from;
  }

  // Recalls a private ring that has carried less than a quarter of what `busy` has put in the shared ring
  // since its last review. Only the ring's writer can close it, since a send checks nothing before it writes.
  [[gnu::noinline]] void review_rings(ShmLink& busy) {
    busy.incoming.shared_messages = 0;
    const Size since = std::exchange(busy.incoming.last_review, ++reviews_);
    RingReader* idlest = nullptr;
    for (RingReader& reader : std::span(readers_).subspan(1, reader_count_ - 1)) {
      if (reader.next.slot - reader.busy_slot >= context_.policy.ring_review_interval / 4) {
        reader.busy_review = reviews_;
        reader.busy_slot = reader.next.slot;
      } else if (reader.busy_review <= (idlest ? idlest->busy_review : since)) {
        idlest = &reader;
      }
    }
    if (idlest && idlest->from->send_control(ring_recall)) idlest->busy_review = NodePolicy::never;
  }

  // Delivers one message. False if its payload is still being written, or it is not its turn.
  bool take(RingReader& reader, RingSlot& slot, Sink& sink) {
    ShmLink* const sender = reader.from ? reader.from : sender_in_turn(slot);
    if (!sender) return false;
    ShmLink& from = *sender;
    if (std::exchange(reader.carrier, nullptr) == &slot) {
      const Header header{{slot.header.words[0], slot.piggyback.middle_word, slot.header.words[2]}};
      sink.on_message(from, header, bytes_at(slot.piggyback.payload, slot.piggyback.size_plus_one - 1));
      return true;
    }
    const bool is_large = slot.size > inline_size;
    if (!is_large && &slot == from.ping_pong.awaited()) {
      // The sink gets a copy, so that a reply from inside on_message can take the slot.
      const Header header = slot.header;
      const std::array payload = std::to_array(slot.payload);
      ++reader.next.slot;
      from.ping_pong.hold(slot);
      sink.on_message(from, header, bytes_at(payload.data(), slot.size));
      return true;
    }
    if (!is_large) {
      ++reader.next.slot;
      sink.on_message(from, slot.header, bytes_at(slot.payload, slot.size));
    } else if (!take_large(reader, slot, from, sink)) {
      return false;
    }
    if (&slot == from.ping_pong.awaited()) {
      from.ping_pong.hold(slot);
    } else {
      if (slot.size <= piggyback_size && reader.from) reader.carrier = &slot;
      slot.stamp.store({}, std::memory_order_relaxed);
    }
    // Freeing a large payload at once lets the writer fill its space while the next one is being read.
    if (is_large) reader.ring->freed.store(reader.next, std::memory_order_release);
    return true;
  }

  void take_control(RingReader& reader, const RingSlot& slot, ShmLink& from) {
    if (slot.size == ring_recall) {
      from.close_private_ring();
    } else if (slot.size == ring_close) {
      assert(reader.from == &from);
      reader.from = nullptr;
      from.incoming.has_private_ring = false;
    } else if (const auto number = static_cast<int>(slot.header.words[0])) {
      assert(slot.size == ring_switch && reader_count_ < std::ssize(readers_));
      const auto first = static_cast<std::uint32_t>(slot.header.words[1]);
      readers_[reader_count_++] = {
          .ring = &context_.layout.private_ring(context_.memory.local_index(), number),
          .next = {first, 0},
          .from = &from,
          .number = number,
          .capacity = context_.layout.private_capacity(),
          .busy_review = reviews_ + 1,
          .busy_slot = first};
      from.incoming.has_private_ring = true;
    }
    ++reader.next.slot;
  }

  [[gnu::noinline]] bool take_large(RingReader& reader, RingSlot& slot, ShmLink& from, Sink& sink) {
    if (slot.size > largest_payload) {
      take_control(reader, slot, from);
      return true;
    }

    const Size size = slot.size;
    reader.next.byte_offset = slot.large.position;
    const BounceBuffer buffer = slot.large.buffer;
    std::byte* payload = buffer == BounceBuffer::none
                             ? reader.ring->payload_at(reader.next, size, reader.capacity)
                             : context_.layout.payload_in(buffer);
    const Size filled = slot.filled().load(std::memory_order_acquire);
    if (!reader.is_receiving) {
      // A short payload crosses over while its receive is looked up.
      if (size <= KiB) prefetch_exclusively(context_.policy, payload, size);
      reader.target = sink.receive_buffer(from, slot.header, size);
      reader.is_receiving = true;
      reader.bypasses_caches = context_.memory.bypasses_caches() && size >= context_.policy.large_payload;
      reader.copied = 0;
    }
    const bool has_target = reader.target != nullptr;
    if (has_target) copy_to_target(reader, payload, filled, slot.large.stores);
    if (filled < size) return false;

    ExclusiveRead reading(context_.policy, payload,
                          has_target || slot.large.stores != Stores::plain ? 0 : size);
    from.buffer_being_read = has_target ? BounceBuffer::none : buffer;
    reader.is_receiving = false;
    reader.next = reader.next.after(buffer == BounceBuffer::none ? size : 0, reader.capacity);
    sink.on_message(from, slot.header, bytes_at(has_target ? reader.target : payload, size));
    // ShmLink::keep_payload clears `buffer_being_read` if the sink keeps the payload.
    if (!has_target && std::exchange(from.buffer_being_read, BounceBuffer::none) != buffer)
      reading.cancel();
    else
      from.bounce_buffers.on_read(buffer, size);
    if (size >= context_.policy.large_payload) context_.memory.advance_echo();
    return true;
  }

  void copy_to_target(RingReader& reader, std::byte* payload, Size filled, Stores stores) const {
    const Size size = filled - reader.copied;
    if (size == 0) return;
    std::byte* to = reader.target + reader.copied;
    reader.run_length = (to == reader.run_end ? reader.run_length : 0) + size;
    reader.run_end = to + size;
    std::byte* from = payload + reader.copied;
    if (reader.bypasses_caches || reader.run_length > context_.policy.cached_receive_max)
      stream_uncached(context_.policy, to, from, size, stores);
    else
      stream_from_shared(context_.policy, to, from, size, stores);
    reader.copied = filled;
  }

  [[gnu::noinline]] bool report_link_events(Sink& sink) {
    bool worked = context_.finished.report();
    if (!context_.dying.empty()) worked |= clear_after_deaths(sink);
    // The links are collected first, because the sink may block any link again.
    unblocked_.clear();
    for (ShmLink& link : context_.blocked)
      if (link.has_space()) unblocked_.push_back(&link);
    for (ShmLink* link : unblocked_) {
      link->unblock();
      sink.on_space(*link);
      worked = true;
    }
    return worked;
  }

  int reader_count_ = 1;
  std::array<RingReader, 1 + NodePolicy::private_rings> readers_;
  LinkContext context_;
  const Limits limits_;
  bool allows_attach_ = false;
  Size reviews_ = 0;
  std::unordered_map<int, ShmLink> links_;
  std::vector<ShmLink*> unblocked_;
};

}  // namespace
}  // namespace weft::shm

namespace weft {

std::unique_ptr<NodeMemory> open_node_memory(const Identity& identity, const NodePolicy& policy,
                                             const os::Scheduler& clock, os::Descriptor file) {
  const int ranks = identity.placement.ranks_on(identity.placement.node_of(identity.self.rank));
  if (ranks > shm::most_local_ranks)
    fail(ErrorClass::other, "{} ranks on one node are more than the {} that can share memory", ranks,
         shm::most_local_ranks);
  return std::make_unique<NodeMemory>(identity, policy, clock, std::move(file),
                                      shm::AreaLayout(nullptr, ranks, policy).size());
}

std::unique_ptr<Transport> open_shm(NodeMemory& memory, const Settings& settings) {
  return std::make_unique<shm::ShmTransport>(memory, settings);
}

}  // namespace weft
