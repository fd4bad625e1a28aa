// Moves a message once its receive is known, with no copy held anywhere in between.
//
// The sender offers. The receiver reads what it can straight from the sender's memory and asks for the
// rest, which the sender writes into the receiver's memory or streams in pieces. A direct transfer that
// is refused or fails becomes a stream. Each side counts the bytes that are still open, and is done at 0.
#pragma once

#include <memory>
#include <unordered_map>

#include "p2p/transfer.hpp"

namespace weft {

class Rendezvous : Pinned {
 public:
  Rendezvous(Peers& peers, Pool& pool);
  ~Rendezvous();

  void offer(SendRequest& request);
  // `wanted` of the offered bytes go into the request's buffer.
  void accept(ReceiveRequest& request, const Offer& offer, Size wanted);

  void on_message(Peer& from, const Notice& notice, Bytes payload);
  // The receive that a piece of `size` bytes fits into, or null.
  const ReceiveRequest* receive_for(Peer& from, const Notice& piece, Size size);
  void on_failure(Peer& peer, const Error& why);

  bool is_idle() const { return exchanges_.empty(); }
  void describe(WaitRecord& record) const;
  std::vector<const Transfer*> transfers() const;

 private:
  struct Exchange;
  class Read;
  class Supply;

  Exchange& open(Transfer& request, SendRequest* send, Size bytes);
  Exchange* find(Peer& from, Ticket ticket);
  RemoteMemory expose(Exchange& exchange);
  void settle(Exchange& exchange, Size bytes);
  bool passes_on(const Buffer& data);
  Size own_share(const ReceiveRequest& request, const Offer& offer, Size wanted) const;
  void start_read(Exchange& exchange, const RemoteMemory& memory, Size bytes);
  void ask(Exchange& exchange, Size offset, Size bytes, const RemoteMemory& memory);
  void on_ask(Exchange& exchange, const Ask& ask, Size bytes);
  void on_piece(Exchange& exchange, Size offset, Bytes payload);

  Peers& peers_;
  Pool& pool_;
  std::uint64_t last_ticket_ = 0;
  Size open_sends_ = 0;
  const void* last_received_ = nullptr;
  std::unordered_map<Ticket, std::unique_ptr<Exchange>> exchanges_;
};

}  // namespace weft
