#include "transport/sim/fabric.hpp"

#include <algorithm>
#include <cmath>

#include "transport/sim/port.hpp"

namespace weft::sim {
namespace {

// The part of a latency that keeps a processor busy, at each end.
constexpr os::Nanoseconds most_overhead = 100;
// The headers of all layers.
constexpr Size bytes_around_payload = 64;

os::Nanoseconds time_for(Size bytes, double gigabits_per_second) {
  return std::llround(static_cast<double>(bytes) * 8 / gigabits_per_second);
}

Resources resources_under(const Faults& faults, Dice& dice) {
  Resources left;
  if (faults.full) left.window = 1 + dice.of_any_scale(12);
  if (faults.ids) left.transfer_ids = 1 + dice.below(3);
  if (faults.pools) {
    left.limits = {.eager = Size{64} << dice.below(5), .message = KiB, .direct = KiB << dice.below(4)};
    left.limits.copies_by_cpu = left.limits.has_core_each = dice.one_in(2);
    left.send_buffers = 1 + dice.below(4);
  }
  return left;
}

}  // namespace

Fabric::Fabric(Host& runner, const Placement& placement, const Speeds& speeds, const Faults& injected,
               Dice& chance)
    : host(runner),
      faults(injected),
      dice(chance),
      resources(resources_under(faults, dice)),
      speeds_(speeds),
      slow_links_(dice.below(INT64_MAX)),
      stations_(placement.rank_count()),
      adapters_(placement.node_count()),
      copying_until_(placement.rank_count()) {
  for (int rank = 0; rank < placement.rank_count(); ++rank) stations_[rank].node = placement.node_of(rank);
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

os::Nanoseconds Fabric::mishap_time(const Packet& packet) {
  os::Nanoseconds time = 0;
  if (faults.jitter && dice.one_in(4)) time += dice.below(4 * speeds_.network_latency + 1);
  if (faults.reorder) {
    const bool is_slow = scramble(slow_links_ + (Size{packet.from} << 32) + packet.to) % 4 == 0;
    if (dice.one_in(is_slow ? 2 : 16)) time += dice.of_any_scale(19);
  }
  return time;
}

os::Nanoseconds Fabric::launch(Packet::Pointer packet, os::Nanoseconds now, os::Nanoseconds earliest) {
  os::Nanoseconds start = now;
  if (!is_in_node(packet->from, packet->to)) {
    os::Nanoseconds& free_from = adapters_[stations_[packet->from].node].sending;
    start = std::max(now, free_from);
    free_from = start + time_in_adapter(*packet);
  }
  const os::Nanoseconds front =
      std::max(earliest, start + wire_time(packet->from, packet->to) + mishap_time(*packet));
  packet->has_left = true;
  travelling_.push(front, std::move(packet));
  return front;
}

void Fabric::request(Packet::Pointer packet, os::Nanoseconds now) {
  const os::Nanoseconds there =
      is_in_node(packet->from, packet->to) ? now : now + wire_time(packet->to, packet->from);
  travelling_.push(there, std::move(packet));
}

void Fabric::advance(os::Nanoseconds time) {
  for (os::Nanoseconds next = 0; (next = travelling_.next_time()) <= time;) {
    Packet::Pointer packet = travelling_.pop();
    if (packet->has_left)
      land(std::move(packet), next);
    else
      launch(std::move(packet), next);
  }
}

void Fabric::land(Packet::Pointer packet, os::Nanoseconds time) {
  if (!is_in_node(packet->from, packet->to)) {
    os::Nanoseconds& free_from = adapters_[stations_[packet->to].node].receiving;
    time = free_from = std::max(time, free_from) + time_in_adapter(*packet);
    if (packet->kind == Packet::Kind::write) time += wire_time(packet->to, packet->from);
  } else if (packet->kind != Packet::Kind::message) {
    os::Nanoseconds& free_from = copying_until_[packet->recipient()];
    time = free_from = std::max(time, free_from) + time_for(packet->size, speeds_.copy_rate);
  }
  post(std::move(packet), time);
}

void Fabric::post(Packet::Pointer packet, os::Nanoseconds time) {
  const int rank = packet->recipient();
  if (stations_[rank].life != Life::running) return drop(std::move(packet), time);
  stations_[rank].inbox.push(time, std::move(packet));
  host.wake(rank, time);
}

void Fabric::drop(Packet::Pointer packet, os::Nanoseconds time) {
  if (packet->kind != Packet::Kind::message) return;
  host.on_dropped(*packet);
  make_room(*packet, time);
}

void Fabric::make_room(const Packet& message, os::Nanoseconds now) {
  if (stations_[message.from].life == Life::running && message.link->on_taken(message.size))
    post(Packet::make(Packet::Kind::room, message.to, message.from),
         now + wire_time(message.to, message.from));
}

void Fabric::retire(int rank, Life how) {
  Station& retired = stations_[rank];
  if (retired.life != Life::running) return;
  retired.life = how;
  while (retired.inbox.next_time() != PacketQueue::never) drop(retired.inbox.pop(), host.now());
  if (how != Life::dead) return;
  for (int other = 0; other < std::ssize(stations_); ++other)
    if (stations_[other].port && stations_[other].port->has_link_to(rank)) report_loss(rank, other);
}

void Fabric::report_loss(int dead, int to) {
  post(Packet::make(Packet::Kind::loss, dead, to), host.now() + wire_time(dead, to) + dice.of_any_scale(16));
}

}  // namespace weft::sim
