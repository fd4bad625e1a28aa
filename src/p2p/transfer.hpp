// The requests of point-to-point communication.
//
// Destroying one that is pending is safe. It is cancelled, and if that comes too late, the destructor polls
// the transports until nothing refers to the buffer. So that must not happen inside a poll.
#pragma once

#include "datatype/buffer.hpp"
#include "p2p/matcher.hpp"
#include "p2p/peers.hpp"
#include "p2p/request.hpp"
#include "p2p/wire.hpp"

namespace weft {

// Ready sends are standard ones; buffered ones are in buffered_sends.hpp.
enum class SendMode : std::uint8_t { standard, synchronous };

// What the caller knows about a transfer. Only a rendezvous looks at it.
struct TransferOptions {
  // The caller has many transfers at once, as the root of a gather does, so the other end should copy.
  bool is_one_of_many = false;
  // The program has a handle to the send, and so may call MPI_Cancel.
  bool is_cancellable = false;
  // The program may compute before it waits for the transfer.
  bool is_nonblocking = false;
};

// The destination of a send or the source of a receive.
struct Address {
  Team& team;
  int rank;
  int tag;
  std::uint32_t signature = 0;  // reaches the receiver's Status

  Pattern pattern() const { return {team.context, rank, tag}; }
  Header envelope(MessageKind kind) const {
    return to_header(Envelope{team.context, team.rank, tag, signature, kind});
  }
};

inline Pattern pattern_of(const Envelope& envelope) {
  return {envelope.context, envelope.source, envelope.tag};
}

inline Status status_of(const Envelope& envelope, Size size) {
  return {envelope.source, envelope.tag, size, envelope.signature};
}

// What sends and receives have in common. It keeps the team and the datatype alive.
class Transfer : public Request {
 public:
  // The buffer is copied field by field. GCC copies a whole one through the stack, with loads that stall.
  Transfer(Team& on, const Buffer& data)
      : team(&on), buffer{data.base, data.count, data.type, data.device}, type_(data.type) {}

  const Ref<Team> team;
  const Buffer buffer;
  Peer* peer = nullptr;  // of a receive, known once it is matched

 private:
  Ref<const Datatype> type_;
};

class SendRequest final : public Transfer, public Outgoing {
 public:
  SendRequest(const Address& to, const Buffer& data, SendMode send_mode, TransferOptions given = {})
      : Transfer(to.team, data), destination(to), mode(send_mode), options(given) {}
  ~SendRequest() override {
    if (!is_done()) [[unlikely]]
      release_buffer();
  }

  void describe(WaitRecord& record) const override;
  void cancel() override;

  Address destination;
  SendMode mode;
  TransferOptions options;
  Need::Kind awaited = Need::Kind::service;  // what the receiver must do next
  RendezvousSend* rendezvous = nullptr;

 private:
  // As an Outgoing, the request is an eager message.
  Sent push(Link& link) override;
  void on_dequeued(const Error* failure) override;
  void release_buffer() noexcept;
};

class ReceiveRequest final : public Transfer, public PostedReceive {
 public:
  ReceiveRequest(const Address& from, const Buffer& into, TransferOptions options = {})
      : Transfer(from.team, into),
        is_one_of_many(options.is_one_of_many),
        is_nonblocking(options.is_nonblocking) {
    pattern = from.pattern();
  }
  ~ReceiveRequest() override {
    if (!is_done()) [[unlikely]]
      release_buffer();
  }

  void describe(WaitRecord& record) const override;
  void cancel() override;

  void reopen() {
    Request::reopen();
    peer = nullptr;
    is_cancel_pending = false;
  }

  // Records the match, and returns how many of the message's bytes fit.
  Size accept(Peer& sender, const Status& message) noexcept {
    peer = &sender;
    status.source = message.source;
    status.tag = message.tag;
    status.bytes = message.bytes;
    status.signature = message.signature;
    if (message.bytes > buffer.size()) [[unlikely]]
      truncate();
    return status.bytes;
  }

  const bool is_one_of_many, is_nonblocking;
  bool is_cancel_pending = false;  // a cancel came after the match, and applies if the match is undone

 private:
  void truncate() noexcept;
  void release_buffer() noexcept;
};

}  // namespace weft
