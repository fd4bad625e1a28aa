// An ordered, flow-controlled stream of packets to one peer, over the provider's unordered datagrams.
#pragma once

#include <map>

#include "base/list.hpp"
#include "transport/context.hpp"
#include "transport/ofi/packet.hpp"
#include "transport/ofi/transfers.hpp"

namespace weft::ofi {

class OfiLink;

// What the links of one transport share.
struct Hub : Pinned {
  explicit Hub(TransportContext& given) : context(given), port(given) {}

  // The provider, the host and the name of the port.
  std::string address() const;
  std::string rail() const;

  TransportContext& context;
  PacketPool packets;
  Transfers transfers;
  Port port;
  List<OfiLink> starved;  // of packets
  Traffic traffic;
  std::uint64_t epoch = 1;  // rises when the transport is reopened
};

// What a packet from `sender` must carry to be admitted by the job with that secret.
std::uint64_t ticket_for(ProcessId sender, std::string_view secret);

class OfiLink final : public Link, public Hook<> {
 public:
  OfiLink(Hub& hub, ProcessId remote);

  // False if the address is not one that this port can reach.
  bool learn(std::string_view address, std::uint64_t ticket);
  bool knows_peer() const { return destination_.has_value(); }

  Sent try_send(const Header& header, Bytes payload) override;
  std::byte* reserve(Size size) override;
  void commit(const Header& header, Size size) override;
  bool read(MutableBytes into, std::uint64_t address, const RemoteKey& key, Completion& done) override;
  bool write(Bytes from, std::uint64_t address, const RemoteKey& key, Completion& done) override;

  void on_packet(const Packet& packet, Bytes payload, Sink& sink);
  void on_sent(int error, Sink& sink);
  // Sends a receipt that is due, and tells the sink of room.
  void catch_up(Sink& sink);
  // Called once a second. Says so if no send has ended for long.
  void check_progress();
  bool close();

 private:
  static constexpr std::uint64_t window = 32;

  // A peer that has closed may never return credit, and may have exited.
  bool has_credit() const { return peer_closed_in_ != 0 || sent_ - taken_by_peer_ < window; }
  bool may_abandon_sends() const;
  Operation* take_packet();
  bool greet();
  bool send_control(Packet::Kind kind, const Header& header = {}, Bytes payload = {});
  void post(Operation& operation, Packet::Kind kind, const Header& header, Size size);
  bool transfer(Operation::Kind kind, Bytes local, std::uint64_t address, const RemoteKey& key,
                Completion& done);
  void deliver(const Packet& packet, Bytes payload, Sink& sink);
  std::string both_ends() const;

  Hub& hub_;
  std::optional<fi_addr_t> destination_;
  std::string host_;
  std::uint64_t ticket_ = 0;
  Operation* reserved_ = nullptr;
  std::uint64_t sent_ = 0, taken_by_peer_ = 0;
  std::uint64_t taken_ = 0, taken_reported_ = 0;
  std::map<std::uint32_t, std::pair<Packet, std::vector<std::byte>>> early_;
  int in_flight_ = 0;
  int checks_without_progress_ = 0;
  // Epochs: of this end's last message and last goodbye, and of the peer's goodbye. 0 for none.
  std::uint64_t sent_in_ = 0, closed_in_ = 0, peer_closed_in_ = 0;
  bool owes_goodbye_ = false;  // messages have passed since the last one
  bool has_exited_ = false;    // a send failed after the peer's goodbye
  bool wants_room_ = false;
  bool failed_ = false;
};

}  // namespace weft::ofi
