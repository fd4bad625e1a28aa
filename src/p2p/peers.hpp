// The processes that this one has communicated with, and for each the backlog: the queue of what its link
// had no space for. It is the only such queue, whatever the transport.
#pragma once

#include <functional>
#include <memory>
#include <unordered_map>

#include "base/list.hpp"
#include "base/pool.hpp"
#include "datatype/buffer.hpp"
#include "p2p/group.hpp"
#include "p2p/request.hpp"
#include "transport/transport.hpp"

namespace weft {

class ReceiveRequest;
class RendezvousSend;

// One or more messages that can wait in a backlog.
class Outgoing : public Hook<Outgoing> {
 public:
  // Sends as much as fits, and returns `yes` once all is sent. It must not add to the backlog.
  virtual Sent push(Link& link) = 0;
  // All is sent, or the rest is dropped because of `failure`, which lives as long as the Peer.
  virtual void on_dequeued(const Error* failure) = 0;

 protected:
  ~Outgoing() = default;
};

struct Route {
  Transport& transport;
  Link& link;
};

// FlowControl's record of one sender, apart from the fields that the fast path needs.
struct CreditAccount : Hook<struct WaitingForCredit>, Hook<struct Recallable> {
  CreditAccount(Peer& sender, Size first_window)
      : peer(sender), allowance(first_window), window(first_window) {}

  Peer& peer;
  const Size allowance;  // the credit that each end gives the other from the start
  Size window;           // the allowance, plus what was granted from the budget
  Size charged = 0;      // the part of the window that counts against the budget
  Size held = 0;         // spent on messages that wait for their receives
  Size deferred = 0;     // needed for the unmatched messages whose data is still with the sender
  os::Nanoseconds credited_at = 0;
  int open_recalls = 0;
  bool is_written_off = false;  // only `held` counts against the budget
};

class Peer : NonMovable {
 public:
  Peer(Route route, Size allowance)
      : link(route.link),
        credit(allowance),
        return_at(allowance / 4),
        transport(route.transport),
        account(*this, allowance) {}

  ProcessId id() const { return link.peer; }
  // True if a message may go straight to the link without overtaking another.
  bool is_clear() const { return backlog.empty(); }

  Link& link;
  List<Outgoing, Outgoing> backlog;
  Size credit;                          // bytes of eager messages that this process may still send
  Size owed = 0;                        // credit that the peer has earned back and not been sent yet
  Size return_at;                       // `owed` is sent when it reaches this
  ReceiveRequest* receiving = nullptr;  // matched to the eager message that is arriving
  Size fast_limit = link.limits.eager;  // the longest message that is sent without a request
  Transport& transport;
  ErrorPtr failure;       // set once the peer is lost
  ErrorPtr link_failure;  // in a job that tolerates faults, while the launcher has not confirmed the death
  CreditAccount account;

  List<RendezvousSend, Peer> deferred_sends;  // waiting for credit, the oldest first
  int rendezvous_sends = 0;
  std::uint64_t long_send_call = 0;  // the number of the MPI call that last started a long send
  int unanswered_cancels = 0;
  os::Nanoseconds silent_since = 0;  // since when the peer has answered none of them
  os::Nanoseconds lease_end = 0;     // the peer keeps its exposed send buffers until this time

  bool is_filling_buffer = false;  // the link is writing a fragment or a Service's payload in place
  bool has_unhandled_loss = false;

  struct LossEntry : Hook<> {
    explicit LossEntry(Peer& lost) : peer(lost) {}
    Peer& peer;
  } loss_entry{*this};
};

class Router {
 public:
  // Throws if no transport reaches the process.
  virtual Route route_to(ProcessId process) = 0;

 protected:
  ~Router() = default;
};

// Sends `size` packed bytes of `buffer` from `offset` on as one message.
Sent send_packed(Link& link, const Header& header, const Buffer& buffer, Size offset, Size size);

class Peers : NonMovable {
 public:
  Peers(Router& router, Pool& pool, JobId own_job, int job_size, Size unexpected_limit);

  Peer& at(const Group& group, int rank) {
    Group::Recent& recent = group.recent_peers_[static_cast<unsigned>(rank) % group.recent_peers_.size()];
    if (recent.rank != rank) [[unlikely]]
      recent = {rank, &at(group.at(rank))};
    return *recent.peer;
  }
  Peer& at(ProcessId process);
  // For use inside a poll. Null if the peer is new and there is no memory for it; it then counts as lost.
  Peer* on_link(Link& link) noexcept { return link.user ? static_cast<Peer*>(link.user) : add_in_poll(link); }

  // Makes every send use a request from now on.
  void close_fast_path();
  void erase(Peer& peer, ProcessId process) {
    if (peer.loss_entry.is_linked()) peer.loss_entry.unlink();
    peers_.erase(process.key());
  }

  // By ProcessId::key.
  const auto& known() const { return peers_; }
  // The credit that each process of this job starts with.
  Size allowance() const { return allowance_; }

  // Send now or later, in order. The payload, of at most Limits::message bytes, is copied. If there is no
  // memory for that, the peer is lost.
  void send(Peer& peer, const Header& header, Bytes payload = {}) noexcept;
  void send(Peer& peer, Outgoing& outgoing) noexcept;
  // See Link::try_send_quietly.
  void send_quietly(Peer& peer, const Header& header) noexcept;
  // Takes back an entry of which nothing has been sent.
  void unqueue(Outgoing& outgoing);
  void on_space(Peer& peer) noexcept;
  bool has_backlog() const { return queued_ > 0; }

  // A peer is lost when its link fails, or when a message to or from it had to be dropped. This only records
  // the loss and calls `on_loss`. Messenger::handle_losses later ends the requests that involve the peer.
  void lose(Peer& peer, ErrorPtr why) noexcept;
  // Runs `work` on behalf of the peer, where no caller could take an exception. If it throws, the peer is
  // lost.
  template <class Work>
  void try_or_lose(Peer& peer, const Work& work) noexcept {
    try {
      work();
    } catch (const std::exception&) {
      lose_to_exception(peer);
    }
  }
  void drop_backlog(Peer& lost) noexcept;
  // In the order of their loss.
  const List<Peer::LossEntry>& lost() const { return lost_; }
  // Tries again to make the Peer that on_link could not, so that its loss is reported.
  void add_unrecorded();

  std::function<void()> on_loss;
  std::function<void(Peer&)> on_new;

 private:
  Peer* add_in_poll(Link& link) noexcept;
  [[gnu::cold]] void lose_to_exception(Peer& peer) noexcept;

  List<Peer::LossEntry> lost_;
  Router& router_;
  Pool& pool_;
  const JobId own_job_;
  const Size least_allowance_, allowance_;
  Size queued_ = 0;
  bool has_fast_path_ = true;
  bool has_dropped_message_ = false;  // any new peer may then be its sender
  Link* unrecorded_ = nullptr;        // the latest such sender, until it has a Peer
  std::unordered_map<std::uint64_t, std::unique_ptr<Peer>> peers_;
};

}  // namespace weft
