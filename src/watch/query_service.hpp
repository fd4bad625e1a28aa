// Queries and replies between the watchdogs of a job's ranks, sent over the same links as the program's
// messages.
//
// A rank replies only while its program is inside MPI, so one that computes or is stopped does not reply.
// Links keep order, so a reply also proves that every message sent before the query has arrived.
#pragma once

#include <functional>

#include "comm/packed_service.hpp"

namespace weft::watch {

enum class QueryKind : std::uint8_t {
  echo,        // the reply is empty
  wait_for,    // the rank's WaitForRecord
  flush,       // the reply comes once the rank's messages to some other ranks have arrived
  rank_state,  // the rank's own rows of a ReportTable
  relay,       // the rank gathers the rows of a range of ranks
};

class QueryService final : PackedService {
 public:
  struct Requester {
    Peer* peer;
    TransferId id;
  };
  using ReplyHandler = std::function<void(PackBuffer& reply)>;
  using QueryHandler = std::function<void(QueryKind kind, PackBuffer& query, Requester requester)>;

  // `on_query` replies to each query, at once or later. It and the reply handlers run between polls.
  QueryService(Endpoint& endpoint, QueryHandler on_query);

  // Returns false if the rank may not be queried; `on_reply` then never runs.
  bool send_query(int rank, QueryKind kind, const PackBuffer& query, ReplyHandler on_reply);
  void reply(Requester requester, const PackBuffer& reply);
  // Calls `then(true)` once every message sent to the wanted ranks has arrived, or `then(false)` at once if
  // no query may be sent.
  void flush(FunctionRef<bool(int rank)> is_wanted, const std::function<void(bool)>& then);

  // True if a query to `rank` has had no reply for longer than `reply_timeout`.
  bool is_overdue(int rank, os::Nanoseconds reply_timeout) const;
  bool has_pending_queries() const {
    return std::ranges::any_of(pending_, [&](const auto& query) { return !is_dead(query.second.rank); });
  }

  // Queries only the ranks that this one is connected to. Connecting to a rank that has exited would look
  // like a failure.
  void avoid_new_links() { avoids_new_links_ = true; }
  void stop_querying() { may_query_ = false; }
  void resume_querying() { may_query_ = true; }
  // False after stop_querying(), and once a rank of the job has been lost.
  bool may_query() const { return may_query_ && !has_lost_a_rank(); }
  bool has_lost_a_rank() const { return endpoint_.messenger.lost_peer() != nullptr; }
  bool is_dead(int rank) const { return endpoint_.failures.death_of({endpoint_.identity.self.job, rank}); }

 private:
  enum class Direction : std::uint32_t { query, reply };
  struct PendingQuery {
    int rank;
    os::Nanoseconds sent_at;
    ReplyHandler on_reply;
  };

  Peer* peer_for(int rank);
  void on_packed(Peer& from, PackBuffer& message) override;

  const QueryHandler on_query_;
  std::uint64_t last_id_ = 0;
  std::map<TransferId, PendingQuery> pending_;
  bool may_query_ = true;
  bool avoids_new_links_ = false;
};

}  // namespace weft::watch
