#include "watch/query_service.hpp"

#include <algorithm>

#include "node/memory.hpp"

namespace weft::watch {

QueryService::QueryService(Endpoint& endpoint, QueryHandler on_query)
    : endpoint_(endpoint), on_query_(std::move(on_query)) {
  endpoint.messenger.set_service(MessageKind::watch, this);
  endpoint.progress.set_watchdog_task(*this);
}

QueryService::~QueryService() {
  endpoint_.messenger.set_service(MessageKind::watch, nullptr);
  if (is_linked()) unlink();
}

bool QueryService::has_lost_a_rank() const {
  const Peer* lost = endpoint_.messenger.lost_peer();
  return lost && lost->id().job == endpoint_.identity.self.job;
}

Peer* QueryService::peer_for(int rank) {
  const ProcessId process{endpoint_.identity.self.job, rank};
  const bool shares_memory = endpoint_.node_memory && endpoint_.settings.transports.front() == "shm" &&
                             endpoint_.node_memory->local_index_of(process);
  if (avoids_new_links_ && !shares_memory && process != endpoint_.identity.self &&
      !endpoint_.peers.known().contains(process.key()))
    return nullptr;
  try {
    return &endpoint_.peers.at(process);
  } catch (const Error&) {
    return nullptr;  // no transport reaches it, which is an error only if the program sends to it
  }
}

bool QueryService::send_query(int rank, QueryKind kind, const PackBuffer& query, ReplyHandler on_reply) {
  Peer* peer = may_query() ? peer_for(rank) : nullptr;
  if (!peer) return false;
  const TransferId id{++last_id_};
  pending_[id] = {rank, endpoint_.scheduler.now(), std::move(on_reply)};
  send(*peer, id, Direction::query, PackBuffer().put(kind).append(query).bytes());
  return true;
}

void QueryService::reply(Requester requester, const PackBuffer& reply) {
  send(*requester.peer, requester.id, Direction::reply, reply.bytes());
}

void QueryService::flush(FunctionRef<bool(int)> is_wanted, const std::function<void(bool)>& then) {
  if (!may_query()) return then(false);
  std::vector<int> ranks;
  for (const auto& [key, peer] : endpoint_.peers.known())
    if (peer->id().job == endpoint_.identity.self.job && is_wanted(peer->id().rank))
      ranks.push_back(peer->id().rank);
  if (ranks.empty()) return then(true);
  std::sort(ranks.begin(), ranks.end());
  const auto left = std::make_shared<std::size_t>(ranks.size());
  for (const int rank : ranks)
    send_query(rank, QueryKind::echo, {}, [left, then](PackBuffer&) {
      if (--*left == 0) then(true);
    });
}

bool QueryService::is_overdue(int rank, os::Nanoseconds reply_timeout) const {
  for (const auto& [id, query] : pending_) {
    if (endpoint_.scheduler.now() - query.sent_at <= reply_timeout) return false;
    if (query.rank == rank) return true;
  }
  return false;
}

void QueryService::send(Peer& to, TransferId id, Direction direction, std::string_view bytes) {
  do {
    const std::string_view piece = bytes.substr(0, to.link.limits.message);
    bytes.remove_prefix(piece.size());
    const ControlHeader head{id, std::ssize(bytes), static_cast<std::uint32_t>(direction),
                             MessageKind::watch};
    endpoint_.peers.send(to, to_header(head), bytes_at(piece.data(), std::ssize(piece)));
  } while (!bytes.empty());
}

void QueryService::on_message(Peer& from, const Header& header, Bytes payload) {
  const auto head = std::bit_cast<ControlHeader>(header);
  std::string& bytes = partial_[from.id()];
  if (!payload.empty()) bytes.append(reinterpret_cast<const char*>(payload.data()), payload.size());
  if (head.amount > 0) return;
  arrived_.push_back({&from, head.id, static_cast<Direction>(head.flag), std::move(bytes)});
  partial_.erase(from.id());
  endpoint_.progress.schedule(*this);
}

void QueryService::run() {
  for (Received& received : std::exchange(arrived_, {})) {
    PackBuffer packed(std::move(received.bytes));
    if (received.direction == Direction::reply) {
      if (auto query = pending_.extract(received.id)) query.mapped().on_reply(packed);
    } else if (!has_lost_a_rank()) {
      const auto kind = packed.take<QueryKind>();
      on_query_(kind, packed, {received.from, received.id});
    }
  }
}

}  // namespace weft::watch
