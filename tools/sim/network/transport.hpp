// A rank's transport on a simulated fabric. It behaves like an RDMA adapter: small messages are copied at
// both ends, and large ones are read or written without the other rank's help.
#pragma once

#include <map>
#include <unordered_map>

#include "base/list.hpp"
#include "sim/network/fabric.hpp"

namespace weft::sim {

class SimLink final : public Link, public Hook<> {
 public:
  SimLink(SimTransport& transport, ProcessId remote);

  Sent try_send(const Header& header, Bytes payload) override;
  std::byte* reserve(Size size) override;
  void commit(const Header& header, Size size) override;
  bool read(MutableBytes into, std::uint64_t address, const RemoteKey& key, Completion& done) override;
  bool write(Bytes from, std::uint64_t address, const RemoteKey& key, Completion& done) override;
  bool on_peer_died() override { return !is_lost_; }

  // A message has left the fabric. True if the sender must be told that it has space.
  bool on_taken(Size size);

 private:
  friend class SimTransport;

  bool has_space() const;
  // Connects, unless either end has begun to.
  os::Nanoseconds ready_time();

  SimTransport& transport_;
  Size in_flight_ = 0;
  Size sent_ = 0;
  os::Nanoseconds last_front_ = 0;  // no message overtakes another
  os::Nanoseconds ready_time_ = -1;
  bool is_lost_ = false;
};

class SimTransport : public Transport {
 public:
  SimTransport(Fabric& fabric, ProcessId self);
  // The rank counts as dead unless close() has succeeded.
  ~SimTransport() override;

  std::string_view name() const override { return "sim"; }
  std::string address() const override { return {}; }
  Link* connect(ProcessId peer) override;
  bool poll(Sink& sink) override;
  bool prepare_to_sleep(Wakeup& wakeup) override;
  std::optional<RemoteKey> expose(MutableBytes memory) override;
  void withdraw(const RemoteKey& key) override { exposed_.erase(key.words[0]); }
  bool close() override;
  std::vector<Traffic> traffic() const override { return {sent_}; }

  bool has_link_to(int rank) const { return links_.contains(rank); }
  Size link_count() const { return std::ssize(links_); }
  Size exposed_count() const { return std::ssize(exposed_); }

 private:
  friend class SimLink;

  // The payload of a packet that reads or writes.
  struct RemoteAccess {
    std::byte* local;
    std::uint64_t remote, key;
    Completion* done;
  };

  SimLink& link_to(int rank);
  void notify_self(Packet::Kind kind, os::Nanoseconds delay);
  bool start_transfer(Packet::Kind kind, SimLink& link, const RemoteAccess& access, Size size);
  void start_waiting_transfers();
  bool perform(const Packet& transfer, const RemoteAccess& access);
  void on_message(Sink& sink, Packet& message);
  void on_transfer(Packet& transfer);
  void on_loss(Sink& sink, int dead);
  void report_space(Sink& sink);

  Fabric& fabric_;
  const ProcessId self_;
  Fabric::RankPort& own_port_;
  std::unordered_map<int, SimLink> links_;
  List<SimLink> blocked_;
  Packet::Pointer reserved_;
  Size free_buffers_;
  Size free_ids_;
  PacketQueue waiting_for_ids_;
  std::map<std::uint64_t, MutableBytes> exposed_;
  std::uint64_t last_key_ = 0;
  Traffic sent_;
};

}  // namespace weft::sim
