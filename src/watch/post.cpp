#include "watch/post.hpp"

#include <algorithm>

#include "node/memory.hpp"

namespace weft::watch {

Post::Post(Endpoint& endpoint, Desk desk) : endpoint_(endpoint), desk_(std::move(desk)) {
  endpoint.messenger.set_service(MessageKind::watch, this);
  endpoint.progress.set_watchdog_task(*this);
}

Post::~Post() {
  endpoint_.messenger.set_service(MessageKind::watch, nullptr);
  if (is_linked()) unlink();
}

bool Post::has_lost_a_rank() const {
  const Peer* lost = endpoint_.messenger.lost_peer();
  return lost && lost->id().job == endpoint_.identity.self.job;
}

Peer* Post::reach(int rank) {
  const ProcessId process{endpoint_.identity.self.job, rank};
  const bool shares_memory = endpoint_.node_memory && endpoint_.settings.transports.front() == "shm" &&
                             endpoint_.node_memory->local_index_of(process);
  if (avoids_strangers_ && !shares_memory && process != endpoint_.identity.self &&
      !endpoint_.peers.known().contains(process.key()))
    return nullptr;
  try {
    return &endpoint_.peers.at(process);
  } catch (const Error&) {
    return nullptr;  // no way leads there, which matters only if the program needs one
  }
}

bool Post::ask(int rank, Topic topic, const PackBuffer& question, Handler handler) {
  Peer* peer = is_asking() ? reach(rank) : nullptr;
  if (!peer) return false;
  const Ticket ticket{++last_ticket_};
  open_[ticket] = {rank, endpoint_.scheduler.now(), std::move(handler)};
  send(*peer, ticket, Role::question, PackBuffer().put(topic).append(question).bytes());
  return true;
}

void Post::answer(Asker asker, const PackBuffer& answer) {
  send(*asker.peer, asker.ticket, Role::answer, answer.bytes());
}

void Post::flush(FunctionRef<bool(int)> is_wanted, const std::function<void(bool)>& then) {
  if (!is_asking()) return then(false);
  std::vector<int> ranks;
  for (const auto& [key, peer] : endpoint_.peers.known())
    if (peer->id().job == endpoint_.identity.self.job && is_wanted(peer->id().rank))
      ranks.push_back(peer->id().rank);
  if (ranks.empty()) return then(true);
  std::sort(ranks.begin(), ranks.end());
  const auto left = std::make_shared<std::size_t>(ranks.size());
  for (const int rank : ranks)
    ask(rank, Topic::echo, {}, [left, then](PackBuffer&) {
      if (--*left == 0) then(true);
    });
}

bool Post::is_overdue(int rank, os::Nanoseconds patience) const {
  for (const auto& [ticket, question] : open_) {
    if (endpoint_.scheduler.now() - question.asked_at <= patience) return false;
    if (question.rank == rank) return true;
  }
  return false;
}

void Post::send(Peer& to, Ticket ticket, Role role, std::string_view bytes) {
  do {
    const std::string_view piece = bytes.substr(0, to.link.limits.message);
    bytes.remove_prefix(piece.size());
    const Notice head{ticket, std::ssize(bytes), static_cast<std::uint32_t>(role), MessageKind::watch};
    endpoint_.peers.send(to, to_header(head), bytes_at(piece.data(), std::ssize(piece)));
  } while (!bytes.empty());
}

void Post::on_message(Peer& from, const Header& header, Bytes payload) {
  const auto head = std::bit_cast<Notice>(header);
  std::string& bytes = unfinished_[from.id()];
  if (!payload.empty()) bytes.append(reinterpret_cast<const char*>(payload.data()), payload.size());
  if (head.amount > 0) return;
  arrived_.push_back({&from, head.ticket, static_cast<Role>(head.unused), std::move(bytes)});
  unfinished_.erase(from.id());
  endpoint_.progress.schedule(*this);
}

void Post::run() {
  for (Letter& letter : std::exchange(arrived_, {})) {
    PackBuffer packed(std::move(letter.bytes));
    if (letter.role == Role::answer) {
      if (auto question = open_.extract(letter.ticket)) question.mapped().handler(packed);
    } else if (!has_lost_a_rank()) {
      const auto topic = packed.take<Topic>();
      desk_(topic, packed, {letter.from, letter.ticket});
    }
  }
}

}  // namespace weft::watch
