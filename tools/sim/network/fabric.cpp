#include "sim/network/fabric.hpp"

#include <algorithm>
#include <cmath>

#include "sim/network/transport.hpp"

namespace weft::sim {
namespace {

// The part of a latency that keeps a processor busy, at each end.
constexpr os::Nanoseconds most_overhead = 100;
// The headers of all layers.
constexpr Size bytes_around_payload = 64;

os::Nanoseconds time_for(Size bytes, double gigabits_per_second) {
  return std::llround(static_cast<double>(bytes) * 8 / gigabits_per_second);
}

Resources resources_under(const Faults& faults, Random& rng) {
  Resources left;
  if (faults.full) left.window = 1 + rng.of_any_scale(12);
  if (faults.ids) left.transfer_ids = 1 + rng.below(3);
  if (faults.pools) {
    left.limits = {.eager = Size{64} << rng.below(5), .message = KiB, .direct = KiB << rng.below(4)};
    left.limits.copies_by_cpu = rng.one_in(2);
    left.send_buffers = 1 + rng.below(4);
  }
  return left;
}

}  // namespace

Fabric::Fabric(Host& runner, const Placement& placement, const Speeds& speeds, const Faults& injected,
               Random& source)
    : host(runner),
      faults(injected),
      rng(source),
      resources(resources_under(faults, rng)),
      speeds_(speeds),
      slow_links_(rng.below(INT64_MAX)),
      ports_(placement.rank_count()),
      adapters_(placement.node_count()),
      copying_until_(placement.rank_count()) {
  for (int rank = 0; rank < placement.rank_count(); ++rank) ports_[rank].node = placement.node_of(rank);
}

std::string Fabric::host_name(int node) { return fmt::format("host{}", node); }

os::Nanoseconds Fabric::overhead(int from, int to) const {
  return std::min(most_overhead, (is_in_node(from, to) ? speeds_.node_latency : speeds_.network_latency) / 4);
}

os::Nanoseconds Fabric::handling_time(int from, int to, Size bytes) const {
  return overhead(from, to) + time_for(bytes, speeds_.copy_rate);
}

os::Nanoseconds Fabric::wire_time(int from, int to) const {
  return (is_in_node(from, to) ? speeds_.node_latency : speeds_.network_latency) - 2 * overhead(from, to);
}

os::Nanoseconds Fabric::time_in_adapter(const Packet& packet) const {
  return time_for(packet.size + bytes_around_payload, speeds_.network_rate);
}

os::Nanoseconds Fabric::fault_delay(const Packet& packet) {
  os::Nanoseconds time = 0;
  if (faults.jitter && rng.one_in(4)) time += rng.below(4 * speeds_.network_latency + 1);
  if (faults.reorder) {
    const bool is_slow = scramble(slow_links_ + (Size{packet.from} << 32) + packet.to) % 4 == 0;
    if (rng.one_in(is_slow ? 2 : 16)) time += rng.of_any_scale(19);
  }
  return time;
}

os::Nanoseconds Fabric::connect(int from, int to) {
  if (is_in_node(from, to) || speeds_.connection_time == 0) return 0;
  for (const int rank : {from, to})
    ports_[rank].connecting_until =
        std::max(host.now(), ports_[rank].connecting_until) + speeds_.connection_time;
  return std::max(ports_[from].connecting_until, ports_[to].connecting_until);
}

os::Nanoseconds Fabric::transmit(Packet::Pointer packet, os::Nanoseconds now, os::Nanoseconds earliest) {
  os::Nanoseconds start = now;
  if (!is_in_node(packet->from, packet->to)) {
    os::Nanoseconds& free_from = adapters_[ports_[packet->from].node].sending;
    start = std::max(now, free_from);
    free_from = start + time_in_adapter(*packet);
  }
  const os::Nanoseconds front =
      std::max(earliest, start + wire_time(packet->from, packet->to) + fault_delay(*packet));
  packet->has_left = true;
  in_transit_.push(front, std::move(packet));
  return front;
}

void Fabric::request(Packet::Pointer packet, os::Nanoseconds now) {
  const os::Nanoseconds there =
      is_in_node(packet->from, packet->to) ? now : now + wire_time(packet->to, packet->from);
  in_transit_.push(there, std::move(packet));
}

void Fabric::advance(os::Nanoseconds time) {
  for (os::Nanoseconds next = 0; (next = in_transit_.next_time()) <= time;) {
    Packet::Pointer packet = in_transit_.pop();
    if (packet->has_left)
      arrive(std::move(packet), next);
    else
      transmit(std::move(packet), next);
  }
}

void Fabric::arrive(Packet::Pointer packet, os::Nanoseconds time) {
  if (!is_in_node(packet->from, packet->to)) {
    os::Nanoseconds& free_from = adapters_[ports_[packet->to].node].receiving;
    time = free_from = std::max(time, free_from) + time_in_adapter(*packet);
    if (packet->kind == Packet::Kind::write) time += wire_time(packet->to, packet->from);
  } else if (packet->kind != Packet::Kind::message) {
    os::Nanoseconds& free_from = copying_until_[packet->recipient()];
    time = free_from = std::max(time, free_from) + time_for(packet->size, speeds_.copy_rate);
  }
  enqueue(std::move(packet), time);
}

void Fabric::enqueue(Packet::Pointer packet, os::Nanoseconds time) {
  const int rank = packet->recipient();
  if (ports_[rank].liveness != Liveness::running) return drop(std::move(packet), time);
  ports_[rank].inbox.push(time, std::move(packet));
  host.wake(rank, time);
}

void Fabric::drop(Packet::Pointer packet, os::Nanoseconds time) {
  if (packet->kind != Packet::Kind::message) return;
  host.on_dropped(*packet);
  free_space(*packet, time);
}

void Fabric::free_space(const Packet& message, os::Nanoseconds now) {
  if (ports_[message.from].liveness == Liveness::running && message.link->on_taken(message.size))
    enqueue(Packet::make(Packet::Kind::space, message.to, message.from),
            now + wire_time(message.to, message.from));
}

void Fabric::detach(int rank, Liveness how) {
  RankPort& detached = ports_[rank];
  if (detached.liveness != Liveness::running) return;
  detached.liveness = how;
  while (detached.inbox.next_time() != PacketQueue::never) drop(detached.inbox.pop(), host.now());
  if (how != Liveness::dead) return;
  for (int other = 0; other < std::ssize(ports_); ++other)
    if (ports_[other].transport && ports_[other].transport->has_link_to(rank)) report_loss(rank, other);
}

void Fabric::report_loss(int dead, int to) {
  enqueue(Packet::make(Packet::Kind::loss, dead, to),
          host.now() + wire_time(dead, to) + rng.of_any_scale(16));
}

}  // namespace weft::sim
