// The link to one peer: an ordered, flow-controlled stream of packets over reliable datagrams.
#pragma once

#include "transport/ofi/packet.hpp"
#include "transport/ofi/transfers.hpp"
#include "transport/sequencing.hpp"

namespace weft::ofi {

class OfiLink;

// The state that all links of one ofi transport share.
struct SharedState : NonMovable {
  explicit SharedState(TransportContext& given) : context(given), endpoint(given) {}
  // The provider must stop before the memory of unfinished operations is freed.
  ~SharedState() { endpoint.shut_down(); }

  // The provider, the host and the name of the endpoint, one to a line.
  std::string address() const;

  TransportContext& context;
  PacketPool packets;
  OfiEndpoint endpoint;
  Registrations registrations{context.settings(), endpoint};
  Transfers transfers{endpoint, registrations};
  List<OfiLink> awaiting_buffers;  // links that wait for a free packet buffer
  Traffic traffic;
  std::uint64_t epoch = 1;  // rises with each reopen(), for a session after MPI_Finalize
};

// The token that a packet from `sender` must carry to be admitted by the job with this secret.
std::uint64_t token_for(ProcessId sender, std::string_view secret);

class OfiLink final : public Link, public Hook<> {
 public:
  OfiLink(SharedState& shared, ProcessId remote);

  // Sets the peer's address and the token to send it. False if this endpoint cannot reach the address.
  bool set_address(std::string_view address, std::uint64_t token);
  bool knows_peer() const { return destination_.has_value(); }

  Sent try_send(const Header& header, Bytes payload) override;
  std::byte* reserve(Size size) override;
  void commit(const Header& header, Size size) override;
  bool read(MutableBytes into, std::uint64_t address, const RemoteKey& key, Completion& done) override;
  bool write(Bytes from, std::uint64_t address, const RemoteKey& key, Completion& done) override;
  bool on_peer_died() override {
    failed_ = true;
    if (destination_) shared_.endpoint.drop_refused(*destination_);
    return wants_space_ = false;
  }

  void on_packet(const PacketHead& packet, Bytes whole, Sink& sink);
  void on_sent(int error, Sink& sink);
  // Returns credit if that is due, and tells the sink if there is space again.
  void advance(Sink& sink);
  // Called once a second. Warns if no send has completed for a long time.
  void check_progress();
  bool close();

 private:
  static constexpr std::uint32_t window = 32;

  // A peer that has closed may never return credit, and may have exited.
  bool has_credit() const { return peer_closed_in_ != 0 || credit_.credits(window) > 0; }
  bool may_abandon_sends() const;
  Operation* take_packet();
  bool send_hello();
  bool send_control(PacketHead::Kind kind, const Header& header = {}, Bytes payload = {});
  void post(Operation& operation, PacketHead::Kind kind, const Header& header, Size size);
  bool transfer(Operation::Kind kind, Bytes local, std::uint64_t address, const RemoteKey& key,
                Completion& done);
  void deliver(Bytes whole, Sink& sink);
  std::string both_ends() const;

  SharedState& shared_;
  std::optional<fi_addr_t> destination_;
  std::string host_;
  std::uint64_t token_ = 0;
  Operation* reserved_ = nullptr;
  Sequencer sequencer_;
  CreditWindow credit_;
  bool has_sent_hello_ = false;
  int in_flight_ = 0;
  int checks_without_progress_ = 0;
  // The epochs of this end's last message, its last closing packet and the peer's. 0 for none.
  std::uint64_t sent_in_ = 0, closed_in_ = 0, peer_closed_in_ = 0;
  bool must_send_closing_ = false;  // messages have passed since the last closing packet
  bool has_exited_ = false;         // a send failed after either end had closed
  bool wants_space_ = false;
  bool failed_ = false;
};

}  // namespace weft::ofi
