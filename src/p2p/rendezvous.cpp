#include "p2p/rendezvous.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "datatype/cursor.hpp"

namespace weft {
namespace {

// From here on, a message that is offered may be read, though it could have gone at once.
constexpr Size always_readable = 32 * KiB;
// Below this, the second side's half is not worth the message that asks for it.
constexpr Size smallest_split = 128 * KiB;
// A longer message has left the cache of the core that received it.
constexpr Size longest_still_cached = 512 * KiB;
// The receiver can unpack a piece only when it is whole, so small ones keep both cores busy.
constexpr Size packed_piece = 24 * KiB;

Size piece_size(const Limits& limits, bool is_contiguous) {
  if (is_contiguous) return limits.copied();
  return limits.has_core_each ? std::min(packed_piece, limits.message) : limits.message;
}

MutableBytes part_of(const Buffer& buffer, Size offset, Size size) {
  return mutable_bytes_at(Buffer::displace(buffer.start(), offset), size);
}

void check_range(const Buffer& buffer, Size offset, Size size) {
  if (offset < 0 || size < 0 || size > buffer.size() || offset > buffer.size() - size)
    reject_message("a range outside the message");
}

}  // namespace

// One side of one message.
struct Rendezvous::Exchange : Pooled {
  Exchange(Ticket own, Transfer& transfer, SendRequest* sending, Size bytes)
      : ticket(own), request(transfer), send(sending), peer(*transfer.peer), open_bytes(bytes) {}

  const Ticket ticket;
  Transfer& request;
  SendRequest* const send;  // null on the receiving side
  Peer& peer;
  Size open_bytes;
  int busy = 0;  // reads and supplies that still use the buffer
  Ticket remote{};
  std::optional<RemoteKey> exposed;
};

// The receiver reads the front of the message.
class Rendezvous::Read final : public Completion, public Pooled {
 public:
  Read(Rendezvous& owner, Exchange& exchange, Size bytes)
      : owner_(owner), exchange_(exchange), bytes_(bytes) {
    ++exchange.busy;
  }

  void on_transferred(bool success) override {
    const std::unique_ptr<Read> self(this);
    if (success)
      owner_.peers_.send(exchange_.peer, notice(MessageKind::taken, exchange_.remote, bytes_));
    else
      owner_.ask(exchange_, 0, bytes_, {});
    --exchange_.busy;
    owner_.settle(exchange_, success ? bytes_ : 0);
  }

 private:
  Rendezvous& owner_;
  Exchange& exchange_;
  Size bytes_;
};

// The sender answers one Ask.
class Rendezvous::Supply final : public Outgoing, public Completion, public Pooled {
 public:
  Supply(Rendezvous& owner, Exchange& exchange, const Ask& ask, Size bytes)
      : owner_(owner),
        exchange_(exchange),
        to_(ask.ticket),
        next_(ask.offset),
        end_(next_ + bytes),
        bytes_(bytes) {
    ++exchange.busy;
  }

  void start(const RemoteMemory& memory) {
    const Buffer& data = exchange_.request.buffer;
    is_writing_ =
        memory.address != 0 && data.is_contiguous() &&
        exchange_.peer.link.write(part_of(data, next_, bytes_), memory.address + next_, memory.key, *this);
    if (!is_writing_) stream();
  }

 private:
  void stream() { owner_.peers_.send(exchange_.peer, *this); }

  Sent push(Link& link) override {
    const Buffer& data = exchange_.request.buffer;
    const bool lends = link.limits.zero_copy > 0 && data.is_contiguous();
    const Size most = lends ? link.limits.zero_copy : piece_size(link.limits, data.is_contiguous());
    while (next_ < end_) {
      const Size size = std::min(end_ - next_, most);
      const Header header = notice(MessageKind::piece, to_, next_);
      const Sent sent = lends ? link.try_send_zero_copy(header, part_of(data, next_, size), *this)
                              : send_packed(link, header, data, next_, size);
      if (sent != Sent::yes) return sent;
      holds_ += lends;
      next_ += size;
    }
    return Sent::yes;
  }

  void on_left(const Error* failure) override {
    if (failure) exchange_.request.set_error(*failure);
    let_go();
  }

  void on_transferred(bool success) override {
    if (std::exchange(is_writing_, false)) {
      if (!success) return stream();
      owner_.peers_.send(exchange_.peer, notice(MessageKind::written, to_, bytes_));
    } else if (!success) {
      return give_up();
    }
    let_go();
  }

  // A lent piece is lost only with its link, and Rendezvous::on_failure then ends the exchange.
  void give_up() {
    bytes_ = 0;
    let_go();
  }

  void let_go() {
    if (--holds_ > 0) return;
    const std::unique_ptr<Supply> self(this);
    --exchange_.busy;
    owner_.settle(exchange_, bytes_);
  }

  Rendezvous& owner_;
  Exchange& exchange_;
  const Ticket to_;
  Size next_;
  const Size end_;
  Size bytes_;
  int holds_ = 1;  // the write or the place in the backlog, and each lent piece
  bool is_writing_ = false;
};

Rendezvous::Rendezvous(Peers& peers, Pool& pool) : peers_(peers), pool_(pool) {}
Rendezvous::~Rendezvous() = default;

void Rendezvous::offer(SendRequest& request) {
  const Buffer& data = request.buffer;
  Exchange& exchange = open(request, &request, data.size());
  request.ticket = exchange.ticket;

  const Limits& limits = exchange.peer.link.limits;
  const bool is_readable =
      data.is_contiguous() && (data.size() > limits.eager || data.size() >= always_readable);
  const bool is_direct = is_readable && (limits.prefers_direct(data.size()) ||
                                         exchange.peer.transport.is_shared(part_of(data, 0, data.size())));
  // The kernel is slow to fetch what another core has just written.
  const bool may_be_read = is_readable && limits.has_core_each && !request.destination.is_fresh;
  const bool exposes = is_direct || (may_be_read && exchange.peer.link.reads_best_while_sending(data.size()));
  const bool prefers_stream = !is_direct || (limits.copies_by_cpu && limits.has_core_each && passes_on(data));
  const Offer offer{exchange.ticket, data.size(), exposes ? expose(exchange) : RemoteMemory{}, prefers_stream,
                    request.destination.is_hub};
  peers_.send(exchange.peer, request.destination.envelope(MessageKind::offer), payload_of(offer));
}

// True the first time that the latest message received is sent on, as in a tree or a pipeline.
bool Rendezvous::passes_on(const Buffer& data) {
  return std::exchange(last_received_, nullptr) == data.base && data.size() <= longest_still_cached;
}

void Rendezvous::accept(ReceiveRequest& request, const Offer& offer, Size wanted) {
  Exchange& exchange = open(request, nullptr, wanted);
  exchange.remote = offer.ticket;
  last_received_ = request.buffer.base;
  if (exchange.peer.failure) {
    request.set_error(*exchange.peer.failure);
    return settle(exchange, wanted);
  }
  if (wanted < offer.size || wanted == 0)
    peers_.send(exchange.peer, notice(MessageKind::taken, offer.ticket, offer.size - wanted));
  if (wanted == 0) return settle(exchange, 0);
  const bool reads = offer.memory.address != 0 && request.buffer.is_contiguous() &&
                     (!offer.prefers_stream || open_sends_ > 0);
  if (!reads) return ask(exchange, 0, wanted, {});

  Size own_part = own_share(request, offer, wanted);
  if (own_part < wanted) {
    const RemoteMemory memory = expose(exchange);
    if (memory.address != 0)
      ask(exchange, own_part, wanted - own_part, memory);
    else
      own_part = wanted;
  }
  if (own_part > 0) start_read(exchange, offer.memory, own_part);
}

// How much the receiver reads. The sender writes the rest.
Size Rendezvous::own_share(const ReceiveRequest& request, const Offer& offer, Size wanted) const {
  const Limits& limits = request.peer->link.limits;
  if (!limits.copies_by_cpu || offer.is_from_hub) return wanted;
  if (request.is_hub) return 0;
  const bool splits = limits.has_core_each && wanted >= smallest_split && open_sends_ == 0;
  return splits ? round_up(wanted / 2, 4 * KiB) : wanted;
}

void Rendezvous::start_read(Exchange& exchange, const RemoteMemory& memory, Size bytes) {
  auto* read = new (pool_) Read(*this, exchange, bytes);
  if (!exchange.peer.link.read(part_of(exchange.request.buffer, 0, bytes), memory.address, memory.key, *read))
    read->on_transferred(false);
}

void Rendezvous::ask(Exchange& exchange, Size offset, Size bytes, const RemoteMemory& memory) {
  const Ask ask{exchange.ticket, offset, memory};
  peers_.send(exchange.peer, notice(MessageKind::ask, exchange.remote, bytes), payload_of(ask));
}

void Rendezvous::on_message(Peer& from, const Notice& notice, Bytes payload) {
  Exchange* exchange = find(from, notice.ticket);
  if (!exchange) reject_message("an answer to no open message");
  if (exchange->send) exchange->send->is_accepted = true;
  switch (notice.kind) {
    case MessageKind::ask: return on_ask(*exchange, read_payload<Ask>(payload), notice.amount);
    case MessageKind::piece: return on_piece(*exchange, notice.amount, payload);
    case MessageKind::written:
    case MessageKind::taken: return settle(*exchange, notice.amount);
    case MessageKind::withdrawn:
      exchange->request.status.cancelled = true;
      return settle(*exchange, exchange->open_bytes);
    default: reject_message("an unknown kind of message");
  }
}

void Rendezvous::on_ask(Exchange& exchange, const Ask& ask, Size bytes) {
  check_range(exchange.request.buffer, ask.offset, bytes);
  (new (pool_) Supply(*this, exchange, ask, bytes))->start(ask.memory);
}

const ReceiveRequest* Rendezvous::receive_for(Peer& from, const Notice& piece, Size size) {
  const Exchange* exchange = find(from, piece.ticket);
  if (!exchange || exchange->send) return nullptr;
  check_range(exchange->request.buffer, piece.amount, size);
  return static_cast<const ReceiveRequest*>(&exchange->request);
}

void Rendezvous::on_piece(Exchange& exchange, Size offset, Bytes payload) {
  const Buffer& into = exchange.request.buffer;
  const auto size = static_cast<Size>(payload.size());
  if (exchange.send) reject_message("data for a send");
  check_range(into, offset, size);
  const bool has_landed = into.is_contiguous() && payload.data() == part_of(into, offset, size).data();
  if (!has_landed) Cursor(into, offset).unpack(payload.data(), size);
  settle(exchange, size);
}

void Rendezvous::on_failure(Peer& peer, const Error& why) {
  std::vector<Exchange*> cut_off;
  for (const auto& [ticket, exchange] : exchanges_)
    if (&exchange->peer == &peer) cut_off.push_back(exchange.get());
  for (Exchange* exchange : cut_off) {
    exchange->request.set_error(why);
    settle(*exchange, exchange->open_bytes);
  }
}

void Rendezvous::describe(WaitRecord& record) const {
  for (const auto& [ticket, exchange] : exchanges_) exchange->request.describe(record);
}

std::vector<const Transfer*> Rendezvous::transfers() const {
  std::vector<const Transfer*> all;
  all.reserve(exchanges_.size());
  for (const auto& [ticket, exchange] : exchanges_) all.push_back(&exchange->request);
  return all;
}

Rendezvous::Exchange& Rendezvous::open(Transfer& request, SendRequest* send, Size bytes) {
  const Ticket ticket{++last_ticket_};
  open_sends_ += send != nullptr;
  return *(exchanges_[ticket] =
               std::unique_ptr<Exchange>(new (pool_) Exchange(ticket, request, send, bytes)));
}

Rendezvous::Exchange* Rendezvous::find(Peer& from, Ticket ticket) {
  const auto found = exchanges_.find(ticket);
  return found != exchanges_.end() && &found->second->peer == &from ? found->second.get() : nullptr;
}

RemoteMemory Rendezvous::expose(Exchange& exchange) {
  const MutableBytes memory = part_of(exchange.request.buffer, 0, exchange.open_bytes);
  exchange.exposed = exchange.peer.transport.expose(memory);
  if (!exchange.exposed) return {};
  return {reinterpret_cast<std::uintptr_t>(memory.data()), *exchange.exposed};
}

void Rendezvous::settle(Exchange& exchange, Size bytes) {
  exchange.open_bytes -= bytes;
  if (exchange.open_bytes > 0 || exchange.busy > 0) return;
  if (exchange.exposed) exchange.peer.transport.withdraw(*exchange.exposed);
  open_sends_ -= exchange.send != nullptr;
  Transfer& request = exchange.request;
  exchanges_.erase(Ticket{exchange.ticket});
  request.complete();
}

}  // namespace weft
