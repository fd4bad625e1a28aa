// The requests of point-to-point communication.
#pragma once

#include <optional>

#include "datatype/buffer.hpp"
#include "p2p/matcher.hpp"
#include "p2p/peers.hpp"
#include "p2p/request.hpp"
#include "p2p/wire.hpp"

namespace weft {

// Ready sends are standard ones; buffered ones are in buffered_sends.hpp.
enum class SendMode : std::uint8_t { standard, synchronous };

// The destination of a send or the source of a receive.
struct Address {
  Team& team;
  int rank;
  int tag;
  std::uint32_t signature = 0;  // reaches the receiver's Status
  // The caller has many such transfers at once, so it leaves the copying of a large one to the other end.
  bool is_hub = false;
  bool is_fresh = false;  // the data of a send is known to have just been written
  bool is_cold = false;   // the data of a receive is part of more than the caches can hold

  Pattern pattern() const { return {team.context, rank, tag}; }
  Header envelope(MessageKind kind) const {
    return to_header(Envelope{team.context, team.rank, tag, signature, kind});
  }
};

// What sends and receives have in common. It keeps the team and the datatype alive.
class Transfer : public Request {
 public:
  Transfer(Team& on, const Buffer& memory) : team(&on), buffer(memory), type_(memory.type) {}

  const Ref<Team> team;
  const Buffer buffer;
  Peer* peer = nullptr;  // of a receive, known once it is matched

 private:
  Ref<const Datatype> type_;
};

class SendRequest final : public Transfer, public Outgoing {
 public:
  SendRequest(const Address& to, const Buffer& data, SendMode send_mode)
      : Transfer(to.team, data), destination(to), mode(send_mode) {}

  void describe(WaitRecord& record) const override;
  void cancel() override;

  const Address destination;
  const SendMode mode;
  std::optional<Ticket> ticket;  // set if it goes by rendezvous
  bool is_accepted = false;      // the receiver has answered the offer

 private:
  // An eager message that found no room.
  Sent push(Link& link) override;
  void on_left(const Error* failure) override;
};

class ReceiveRequest final : public Transfer, public PostedReceive {
 public:
  ReceiveRequest(const Address& from, const Buffer& into)
      : Transfer(from.team, into), is_hub(from.is_hub), is_cold(from.is_cold) {
    pattern = from.pattern();
  }

  void describe(WaitRecord& record) const override;
  void cancel() override;

  // Records the match, and returns how many of the message's bytes fit.
  Size accept(Peer& sender, const Status& message) {
    peer = &sender;
    status.source = message.source;
    status.tag = message.tag;
    status.bytes = message.bytes;
    status.signature = message.signature;
    if (message.bytes > buffer.size()) [[unlikely]]
      truncate();
    return status.bytes;
  }

  const bool is_hub, is_cold;

 private:
  void truncate();
};

}  // namespace weft
