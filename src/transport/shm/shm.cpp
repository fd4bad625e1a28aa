// The reading end, and the table of links.
#include "transport/shm/shm.hpp"

#include <cstring>
#include <unordered_map>

#include "transport/shm/link.hpp"

namespace weft::shm {
namespace {

// Only the last writer to find an inbox full is woken by its reader; the others look again this often.
constexpr os::Nanoseconds inbox_retry = 4 * os::millisecond;

Limits limits_for(const NodePolicy& policy) {
  return {.eager = policy.eager_limit,
          .message = policy.fragment_size,
          .direct = policy.single_copy_min,
          .copies_by_cpu = true,
          .has_core_each = policy.has_core_each()};
}

struct Reader {
  Ring* ring = nullptr;
  Position next{};
  ShmLink* from = nullptr;  // null for the inbox, where each slot names its sender
  Slot* host = nullptr;     // the latest slot, if it may get a rider

  // The payload that is still being written, once the sink has been asked about it.
  bool is_landing = false;
  bool lands_cold = false;
  std::byte* landing = nullptr;
  Size landed = 0;
  // The stretch of memory that the latest payloads have landed in, one after the other.
  const std::byte* run_end = nullptr;
  Size run_length = 0;

  // Null if the next message has not come. `host` stands for its rider.
  Slot* next_slot() const {
    if (has_rider()) return host;
    Slot* slot = &ring->slot_at(next.slot);
    if (slot->stamp.load(std::memory_order_acquire).sender == 0)
      slot = from ? from->shuttle.arrived({next.turn(), static_cast<std::uint16_t>(from->peer_index() + 1)})
                  : nullptr;
    // A rider may have come just before that message.
    return slot && has_rider() ? host : slot;
  }
  bool has_rider() const { return host && host->rider.ready().load(std::memory_order_acquire) != 0; }
};

class ShmTransport final : public Transport {
 public:
  ShmTransport(NodeMemory& memory, const Settings& settings)
      : node_{memory,
              memory.policy(),
              {memory.transport_area(), memory.local_count()},
              settings.shm_cma,
              CrateStock(memory.local_index())},
        limits_(limits_for(memory.policy())) {
    readers_[0].ring = &node_.mailboxes.inbox(memory.local_index());
  }

  std::string_view name() const override { return "shm"; }
  std::string address() const override { return {}; }

  Link* connect(ProcessId peer) override {
    const auto index = node_.memory.local_index_of(peer);
    return index ? &link_to(*index) : nullptr;
  }

  bool poll(Sink& sink) override {
    bool worked = false;
    for (int i = reader_count_ - 1; i >= 0; --i)
      if (Slot* slot = readers_[i].next_slot()) worked |= drain(readers_[i], slot, sink);
    if (!node_.blocked.empty() || !node_.finished.empty()) [[unlikely]]
      worked |= tend_links(sink);
    return worked;
  }

  bool prepare_to_sleep(Wakeup& wakeup) override {
    node_.memory.doorbell().listen(wakeup);
    for (const ShmLink& link : node_.blocked) {
      if (link.has_room()) return false;
      if (!link.has_private_ring()) wakeup.limit = std::min(wakeup.limit, inbox_retry);
    }
    return node_.finished.empty() &&
           std::none_of(readers_.begin(), readers_.begin() + reader_count_, has_work);
  }
  void woke() override { node_.memory.doorbell().drain(); }

  // Cross-memory attach needs only the address, so the key is empty.
  std::optional<RemoteKey> expose(MutableBytes) override {
    if (!node_.may_attach) return std::nullopt;
    if (!std::exchange(allows_attach_, true)) allow_cross_memory_attach();
    return RemoteKey{};
  }

  // What was sent already lies in the receivers' memory.
  bool close() override {
    node_.memory.doorbell().stop_relay();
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
  ShmLink& link_to(int index) { return links_.try_emplace(index, node_, index, limits_).first->second; }

  static bool has_work(const Reader& reader) {
    Slot* slot = reader.next_slot();
    return slot && (!reader.is_landing || slot->filled().load(std::memory_order_relaxed) == slot->size);
  }

  // At most one lap, so that a flood cannot keep the caller here.
  bool drain(Reader& reader, Slot* slot, Sink& sink) {
    Ring& ring = *reader.ring;
    std::uint32_t taken = 0;
    while (take(reader, *slot, sink) && ++taken < slot_count && sink.expects_more() &&
           (slot = reader.next_slot()))
      continue;
    if (taken == 0) return false;
    ring.freed.store(reader.next, std::memory_order_release);
    if (const std::uint32_t writer = ring.blocked_writer.load(std::memory_order_relaxed)) [[unlikely]]
      wake_writer(reader, static_cast<int>(writer) - 1);
    return true;
  }

  // False if the message is not whole yet. The reader advances only after the sink has returned, so a message
  // for which the sink throws is delivered again.
  bool take(Reader& reader, Slot& slot, Sink& sink) {
    ShmLink& from =
        reader.from ? *reader.from : link_to(slot.stamp.load(std::memory_order_relaxed).sender - 1);
    if (reader.host == &slot) {
      const Header header{{slot.header.words[0], slot.rider.middle_word, slot.header.words[2]}};
      sink.on_message(from, header, bytes_at(slot.rider.payload, slot.rider.size_and_one - 1));
      reader.host = nullptr;
      return true;
    }
    reader.host = nullptr;
    const bool is_large = slot.size > inline_size;
    if (!is_large) {
      sink.on_message(from, slot.header, bytes_at(slot.payload, slot.size));
      ++reader.next.slot;
    } else if (!take_large(reader, slot, from, sink)) {
      return false;
    }
    if (&slot == from.shuttle.awaited()) {
      from.shuttle.hold(slot);
    } else {
      if (slot.size <= rider_size && reader.from) reader.host = &slot;
      slot.stamp.store({}, std::memory_order_relaxed);
    }
    // At once, so that the writer can fill this space while the next payload is being read.
    if (is_large) reader.ring->freed.store(reader.next, std::memory_order_release);
    return true;
  }

  void obey_marker(Reader& reader, const Slot& slot, ShmLink& from) {
    if (const std::uint64_t number = slot.header.words[0]) {
      Ring& ring = node_.mailboxes.ring(node_.memory.local_index(), number);
      readers_[reader_count_++] = {&ring, {}, &from};
      if (from.peer_index() < node_.memory.local_index()) from.shuttle.await(ring.shuttle);
    }
    ++reader.next.slot;
  }

  [[gnu::noinline]] bool take_large(Reader& reader, Slot& slot, ShmLink& from, Sink& sink) {
    if (slot.size == ring_marker) {
      obey_marker(reader, slot, from);
      return true;
    }

    const Size size = slot.size;
    reader.next.bulk = slot.bulk.position;
    const Crate crate = slot.bulk.crate;
    std::byte* payload =
        crate == Crate::none ? reader.ring->payload_at(reader.next, size) : node_.mailboxes.payload_in(crate);
    const Size filled = slot.filled().load(std::memory_order_acquire);
    if (!reader.is_landing) {
      reader.landing = sink.receive_buffer(from, slot.header, size);
      reader.is_landing = true;
      reader.lands_cold = node_.memory.bypasses_caches() && size >= node_.policy.large_payload;
      reader.landed = 0;
    }
    const bool lands = reader.landing != nullptr;
    if (lands) land(reader, payload, filled, slot.bulk.stores);
    if (filled < size) return false;

    ExclusiveRead reading(node_.policy, payload, lands || slot.bulk.stores != Stores::plain ? 0 : size);
    from.crate_being_read = lands ? Crate::none : crate;
    try {
      sink.on_message(from, slot.header, bytes_at(lands ? reader.landing : payload, size));
    } catch (...) {
      reading.cancel();
      from.crate_being_read = Crate::none;
      throw;
    }
    reader.is_landing = false;
    reader.next = reader.next.after(crate == Crate::none ? size : 0);
    if (!lands && std::exchange(from.crate_being_read, Crate::none) != crate)
      reading.cancel();
    else
      from.crates.on_read(crate, size);
    if (size >= node_.policy.large_payload) node_.memory.advance_echo();
    return true;
  }

  void land(Reader& reader, std::byte* payload, Size filled, Stores stores) const {
    const Size size = filled - reader.landed;
    if (size == 0) return;
    std::byte* to = reader.landing + reader.landed;
    reader.run_length = (to == reader.run_end ? reader.run_length : 0) + size;
    reader.run_end = to + size;
    std::byte* from = payload + reader.landed;
    if (reader.lands_cold || reader.run_length > node_.policy.cached_receive_max) {
      const ExclusiveRead reading(node_.policy, from, stores == Stores::plain ? size : 0);
      copy_uncached(node_.policy, to, from, size);
    } else {
      stream_from_shared(node_.policy, to, from, size, stores);
    }
    reader.landed = filled;
  }

  void wake_writer(Reader& reader, int writer) {
    if (!reader.from) reader.ring->blocked_writer.store(0, std::memory_order_relaxed);
    node_.memory.wake(writer);
  }

  [[gnu::noinline]] bool tend_links(Sink& sink) {
    bool worked = node_.finished.report();
    // The sink may block a link again, or another one.
    unblocked_.clear();
    for (ShmLink& link : node_.blocked)
      if (link.has_room()) unblocked_.push_back(&link);
    for (ShmLink* link : unblocked_) {
      link->unblock();
      sink.on_room(*link);
      worked = true;
    }
    return worked;
  }

  int reader_count_ = 1;
  std::array<Reader, 1 + most_private_rings> readers_;
  Node node_;
  const Limits limits_;
  bool allows_attach_ = false;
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
                                      shm::Mailboxes::size_for(ranks));
}

std::unique_ptr<Transport> open_shm(NodeMemory& memory, const Settings& settings) {
  return std::make_unique<shm::ShmTransport>(memory, settings);
}

}  // namespace weft
