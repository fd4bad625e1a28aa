// How the Messenger ends requests when a peer is lost or dead, or a context is closed.
#include "node/memory.hpp"
#include "p2p/endpoint.hpp"

namespace weft {

const Peer* Messenger::lost_peer() const {
  for (const Peer::LossEntry& lost : peers_.lost())
    if (lost.peer.id().job == endpoint_.identity.self.job && !failures_.death_of(lost.peer.id()))
      return &lost.peer;
  return nullptr;
}

// A rank of this node may have left a half-written message, so its link is told even if it was never used.
void Messenger::on_death(ProcessId process) {
  const Identity& own = endpoint_.identity;
  if (process == own.self || failures_.death_of(process)) return;
  const bool has_link = peers_.known().contains(process.key()) ||
                        (endpoint_.node_memory && endpoint_.node_memory->local_index_of(process));
  Peer* peer = has_link ? &peers_.at(process) : nullptr;
  failures_.add_death(process, process.job == own.self.job);
  const bool was_suspect = peer && std::exchange(peer->link_failure, nullptr);
  suspects_ -= was_suspect;
  if (peer && (was_suspect || !peer->link.on_peer_died()))
    on_failure(peer->link, *failures_.death_of(process));
  fail_requests();
}

// A broken link does not prove a death, and only the launcher can tell. It knows nothing of other jobs.
void Messenger::on_failure(Link& link, const Error& why) noexcept {
  Peer* peer = peers_.on_link(link);
  if (!peer) return;
  if (endpoint_.identity.tolerates_faults && !failures_.death_of(peer->id())) {
    if (peer->id().job == endpoint_.identity.self.job) {
      if (!std::exchange(peer->link_failure, copy_of(why)) && suspects_++ == 0)
        suspects_since_ = endpoint_.scheduler.now();
      return;
    }
    peers_.try_or_lose(*peer, [&] { failures_.add_death(peer->id(), false); });
  }
  const Error* death = failures_.death_of(peer->id());
  peers_.lose(*peer, copy_of(death ? *death : why));
  peer->is_filling_buffer = false;
  if (ReceiveRequest* request = peer->receiving) {
    end_receiving(*peer);
    request->set_error(*peer->failure);
    request->complete();
  }
  fail_requests(*peer, false);
}

void Messenger::run() {
  peers_.add_unrecorded();
  handle_losses();
  if (std::exchange(has_closed_messages_, false)) discard_closed_messages();
  resume_receives();
}

// A buffer that the link is still filling cannot be given back. on_other comes here again when it is full.
void Messenger::handle_losses() noexcept {
  for (const Peer::LossEntry& lost : peers_.lost())
    if (lost.peer.has_unhandled_loss && !lost.peer.is_filling_buffer) fail_requests(lost.peer, true);
}

void Messenger::fail_requests(Peer& lost, bool is_link_up) noexcept {
  lost.has_unhandled_loss = false;
  peers_.drop_backlog(lost);
  flow_control_.on_failure(lost);
  sender_.on_failure(lost);
  receiver_.on_failure(lost, is_link_up);
  fail_requests();
  for (Service* service : services_)
    if (service) service->on_failure(lost, *lost.failure);
}

// Sets the error of an unmatched receive that cannot stay posted. The program's own nonblocking wildcard
// receive stays, and is interrupted until the program has acknowledged the deaths.
bool Messenger::must_fail(ReceiveRequest& request) const {
  const auto [context, source, tag] = request.pattern;
  const Error* failure = failures_.of(*request.team, source, tag);
  const bool stays = !failure || (source == any_source && request.is_nonblocking &&
                                  failure->error_class() == ErrorClass::proc_failed);
  stays ? request.set_interrupted(failure != nullptr) : request.set_error(*failure);
  return !stays;
}

// A transfer that is matched goes on to its end, since the other rank may be using the buffer.
void Messenger::fail_requests() noexcept {
  List<MatchEntry, MatchEntry> failed;
  posted_.move_to(failed, [&](PostedReceive& posted) {
    return !posted.is_reserved && must_fail(static_cast<ReceiveRequest&>(posted));
  });
  while (!failed.empty()) static_cast<ReceiveRequest&>(failed.pop_front()).complete();
  receiver_.mark_failed(failures_);
  sender_.cancel_failed(failures_);
  has_closed_messages_ = true;
  progress_.schedule(*this);
}

// They are received into no buffer, which returns their credit and lets their senders go on. A synchronous
// send would then seem to be matched, so it is left for its sender to cancel.
void Messenger::discard_closed_messages() {
  for (Message* message : unexpected_.all()) {
    const Pattern& pattern = message->pattern;
    const auto rts = receiver_.state_of(*message);
    if (!failures_.closure_of(pattern.context, pattern.tag) || rts.is_undecided || rts.is_synchronous)
      continue;
    const auto team = make_ref<Team>(endpoint_, make_ref<Group>(), 0, ContextId{});
    Request::abandon(start_receive(*team, claim(*message), Buffer::of_bytes(nullptr, 0)));
  }
}

// The members of a team with required processes all see the death by themselves.
void Messenger::abandon(const Team& team, int sequence, const Error& why) noexcept try {
  if (why.error_class() != ErrorClass::proc_failed || team.scope.required ||
      !failures_.close(team.scope.context, sequence, why))
    return;
  failures_.observer->on_abandoned(team, sequence);
  fail_requests();
} catch (const std::exception&) {
  endpoint_.progress.end_job_for_exception("fault tolerance");
}

}  // namespace weft
