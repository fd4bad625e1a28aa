#include "watch/query_service.hpp"

#include "node/memory.hpp"

namespace weft::watch {

QueryService::QueryService(Endpoint& endpoint, QueryHandler on_query)
    : PackedService(endpoint, MessageKind::watch), on_query_(std::move(on_query)) {
  endpoint.progress.set_watchdog_task(*this);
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
  Peer* peer = may_query() && !is_dead(rank) ? peer_for(rank) : nullptr;
  if (!peer) return false;
  const TransferId id{++last_id_};
  pending_[id] = {rank, endpoint_.scheduler.now(), std::move(on_reply)};
  send(*peer, PackBuffer().put(id).put(Direction::query).put(kind).append(query));
  return true;
}

void QueryService::reply(Requester requester, const PackBuffer& reply) {
  send(*requester.peer, PackBuffer().put(requester.id).put(Direction::reply).append(reply));
}

void QueryService::flush(FunctionRef<bool(int)> is_wanted, const std::function<void(bool)>& then) {
  if (!may_query()) return then(false);
  std::vector<int> ranks;
  for (const auto& [key, peer] : endpoint_.peers.known())
    if (peer->id().job == endpoint_.identity.self.job && is_wanted(peer->id().rank) &&
        !is_dead(peer->id().rank))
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

void QueryService::on_packed(Peer& from, PackBuffer& message) {
  const auto id = message.take<TransferId>();
  if (message.take<Direction>() == Direction::reply) {
    if (auto query = pending_.extract(id)) query.mapped().on_reply(message);
  } else if (!has_lost_a_rank()) {
    const auto kind = message.take<QueryKind>();
    on_query_(kind, message, {&from, id});
  }
}

}  // namespace weft::watch
