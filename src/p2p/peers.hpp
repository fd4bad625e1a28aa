// The processes that this one has talked to, and the one backlog above all transports.
#pragma once

#include <memory>
#include <optional>
#include <unordered_map>

#include "base/list.hpp"
#include "base/pool.hpp"
#include "datatype/buffer.hpp"
#include "p2p/group.hpp"
#include "transport/transport.hpp"

namespace weft {

class ReceiveRequest;

// Something that waits its turn on a link.
class Outgoing : public Hook<Outgoing> {
 public:
  // Sends as much as fits; `yes` once all is gone. It must queue nothing itself.
  virtual Sent push(Link& link) = 0;
  // It has left the backlog: sent, or dropped because of `failure`.
  virtual void on_left(const Error* failure) = 0;

 protected:
  ~Outgoing() = default;
};

struct Route {
  Transport& transport;
  Link& link;
};

class Peer : Pinned {
 public:
  Peer(Route route, Size first_credit) : link(route.link), credit(first_credit), transport(route.transport) {}

  ProcessId id() const { return link.peer; }
  // True if a message may go straight to the link without overtaking another.
  bool is_clear() const { return backlog.empty(); }

  Link& link;
  List<Outgoing, Outgoing> backlog;
  Size credit;                          // bytes of eager messages that the peer will still take
  Size owed = 0;                        // credit that it has earned back and not been told of
  ReceiveRequest* receiving = nullptr;  // matched to the eager message that is now arriving
  Transport& transport;
  std::unique_ptr<Error> failure;
};

class Router {
 public:
  // Throws if no transport reaches the process.
  virtual Route route_to(ProcessId process) = 0;

 protected:
  ~Router() = default;
};

// True if `data` is best sent at once. What must be packed first goes in pieces sooner, so that both ends
// work.
inline bool is_small_for(const Link& link, const Buffer& data) {
  return data.size() <= link.limits.eager && (data.is_contiguous() || data.size() <= link.limits.message);
}

// Sends `size` packed bytes of `buffer` from `offset` on as one message.
Sent send_packed(Link& link, const Header& header, const Buffer& buffer, Size offset, Size size);

class Peers : Pinned {
 public:
  Peers(Router& router, Pool& pool, Size allowance) : router_(router), pool_(pool), allowance_(allowance) {}

  Peer& at(const Group& group, int rank) {
    Group::Recent& recent = group.recent_peers_[static_cast<unsigned>(rank) % group.recent_peers_.size()];
    if (recent.rank != rank) [[unlikely]]
      recent = {rank, &at(group.at(rank))};
    return *recent.peer;
  }
  Peer& at(ProcessId process);
  Peer& at(Link& link) { return link.user ? *static_cast<Peer*>(link.user) : at(link.peer); }

  // Those that have been talked to, by ProcessId::key.
  const auto& known() const { return peers_; }

  // The credit that each peer starts with.
  Size allowance() const { return allowance_; }

  // Sends now or later, in order. The payload, at most Limits::message bytes, is copied.
  void send(Peer& peer, const Header& header, Bytes payload = {});
  void send(Peer& peer, Outgoing& outgoing);
  // Takes back something of which nothing has been sent.
  void unqueue(Outgoing& outgoing);

  void on_room(Peer& peer);
  void on_failure(Peer& peer, const Error& why);

  bool has_backlog() const { return queued_ > 0; }

 private:
  Router& router_;
  Pool& pool_;
  Size allowance_;
  Size queued_ = 0;
  std::unordered_map<std::uint64_t, std::unique_ptr<Peer>> peers_;
};

}  // namespace weft
