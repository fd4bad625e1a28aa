#include "sim/checker.hpp"

#include <bit>

namespace weft::sim {
namespace {

template <class... Args>
void require(bool holds, fmt::format_string<Args...> violation, Args... args) {
  if (!holds) throw_error(ErrorClass::intern, text_of_format(violation), fmt::make_format_args(args...));
}

Size credit_in(const Packet& message) {
  const auto header = std::bit_cast<ControlHeader>(message.header);
  if (header.kind == MessageKind::cts)
    return read_payload<Cts>(bytes_at(message.payload(), message.size)).credit;
  return header.kind == MessageKind::credit ? header.amount : 0;
}

}  // namespace

void Checker::on_sent(Packet& message, const Endpoint& sender) {
  const int from = message.from, to = message.to;
  Counts& out = counts(from, to);
  ++out.sent;
  if (const Size credit = credit_in(message); credit > 0) {
    Counts& in = counts(to, from);
    in.returned += credit;
    require((granted_[from] += in.update_granted()) <= sender.settings.unexpected_limit,
            "rank {} granted more credit than its budget", from);
  }
  const auto header = std::bit_cast<ControlHeader>(message.header);
  switch (header.kind) {
    case MessageKind::deferred_data: supersede(from, header.id); [[fallthrough]];
    case MessageKind::eager:
      require(out.spent - out.regained < sender.peers.allowance(), "rank {} sent to rank {} without credit",
              from, to);
      out.spent += FlowControl::cost_of(message.size);
      return;
    case MessageKind::release: out.spent += header.amount; return;
    case MessageKind::rts: {
      const auto rts = read_payload<Rts>(bytes_at(message.payload(), message.size));
      const bool is_new = unclaimed_.try_emplace({from, rts.id}, rts.size).second;
      return require(is_new, "rank {} sent an RTS to rank {} twice", from, to);
    }
    case MessageKind::cts:
    case MessageKind::fin:
      if (header.amount > 0 || unclaimed_.contains({to, header.id})) claim(to, header.id, header.amount);
      return;
    case MessageKind::cancelled: return claim(to, header.id, std::nullopt);
    case MessageKind::revoke: return supersede(from, header.id);
    default: return;
  }
}

// With no `bytes`, claims all that is left.
void Checker::claim(int sender, TransferId id, std::optional<Size> bytes) {
  if (superseded_.contains({sender, id})) return;
  const auto rts = unclaimed_.find({sender, id});
  require(rts != unclaimed_.end() && bytes.value_or(0) <= rts->second,
          "a part of a message from rank {} was received twice", sender);
  if ((rts->second -= bytes.value_or(rts->second)) == 0) unclaimed_.erase(rts);
}

void Checker::supersede(int sender, TransferId id) {
  unclaimed_.erase({sender, id});
  superseded_.insert({sender, id});
}

void Checker::on_delivered(const Packet& message) {
  Counts& in = counts(message.from, message.to);
  require(message.number == in.delivered++, "a message from rank {} reached rank {} out of order",
          message.from, message.to);
  const auto header = std::bit_cast<ControlHeader>(message.header);
  if (header.kind == MessageKind::eager || header.kind == MessageKind::deferred_data)
    in.arrived += FlowControl::cost_of(message.size);
  if (header.kind == MessageKind::release) in.arrived += header.amount;
  if (const Size credit = credit_in(message); credit > 0) counts(message.to, message.from).regained += credit;
  granted_[message.to] += in.update_granted();
}

void Checker::on_dropped(const Packet& message) {
  ++counts(message.from, message.to).dropped;
  if (kind_of(message.header) == MessageKind::eager)
    note_unreceived(message.from, message.to, std::bit_cast<Envelope>(message.header).tag);
}

void Checker::on_death(int rank) {
  for (auto& [pair, totals] : counts_) {
    if (pair >> 32 != rank) continue;
    totals.is_sender_dead = true;
    granted_[static_cast<int>(pair & INT32_MAX)] += totals.update_granted();
  }
}

void Checker::note_unreceived(int from, int to, int tag) {
  if (unreceived_++ == 0)
    first_unreceived_ = fmt::format("from rank {} to rank {} with tag {}", from, to, tag);
}

std::string Checker::audit(int ranks, FunctionRef<Endpoint*(int)> endpoint_of) {
  for (int rank = 0; rank < ranks; ++rank) {
    if (!endpoint_of(rank)) continue;
    for (const Message* message : endpoint_of(rank)->messenger.unexpected_messages())
      note_unreceived(message->sender->id().rank, rank, message->pattern.tag);
  }
  for (const auto& [pair, totals] : counts_) {
    const int from = static_cast<int>(pair >> 32), to = static_cast<int>(pair & INT32_MAX);
    require(totals.sent == totals.delivered + totals.dropped, "a message from rank {} to rank {} got lost",
            from, to);
    if (totals.delivered == 0) continue;
    Endpoint &sender = *endpoint_of(from), &receiver = *endpoint_of(to);
    require(sender.peers.at(receiver.identity.self).credit ==
                sender.peers.allowance() - totals.spent + totals.regained,
            "rank {} has leaked credit for rank {}", from, to);
    const Peer& source = receiver.peers.at(sender.identity.self);
    require(source.account.window - source.account.held - source.owed ==
                sender.peers.allowance() - totals.arrived + totals.returned,
            "rank {} did not receive each small message from rank {} exactly once", to, from);
  }
  if (!unclaimed_.empty())
    require(false, "rank {} finalized with a message half sent", unclaimed_.begin()->first.first);
  if (unreceived_ == 0) return {};
  if (unreceived_ == 1) return fmt::format("a message {} was never received", first_unreceived_);
  return fmt::format("{} messages were never received, such as one {}", unreceived_, first_unreceived_);
}

}  // namespace weft::sim
