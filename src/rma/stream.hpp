// Contiguous bytes of any size on their way to a peer, cut into messages as the link has room. They are
// not copied, so they must stay until on_end.
#pragma once

#include "p2p/peers.hpp"
#include "rma/wire.hpp"

namespace weft::rma {

class Stream : public Outgoing, Completion {
 public:
  Stream(const Order& order, Bytes data) : order_(order), rest_(data) {}

 protected:
  ~Stream() = default;
  virtual void on_end(const Error* failure) = 0;

 private:
  Sent push(Link& link) override;
  void on_dequeued(const Error* failure) override;
  void on_transferred(bool success) override;

  Order order_;
  Bytes rest_;
  int holds_ = 1;  // the backlog's, and one for each piece that is lent
  const Error* failure_ = nullptr;
};

// Straight to the link if it can go now and in order.
inline bool send_at_once(Peer& peer, const Order& order, Bytes payload) {
  return peer.is_clear() && static_cast<Size>(payload.size()) <= peer.link.limits.message &&
         peer.link.try_send(to_header(order), payload) == Sent::yes;
}

}  // namespace weft::rma
