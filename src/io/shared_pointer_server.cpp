#include "io/shared_pointer_server.hpp"

namespace weft::io {
namespace {

constexpr int command_tag = 0;

// Owns a reply until its send has completed, since nobody waits for that.
struct PendingReply final : Request::Listener {
  void on_done(Request&) override { delete this; }

  Size value = 0;
  RequestPtr send;
};

}  // namespace

SharedPointerServer::SharedPointerServer(Ref<Team> team) : team_(std::move(team)) {
  if (team_->rank == 0) post_receive();
}

SharedPointerServer::~SharedPointerServer() {
  // A command is one eager message, so a pending receive is unmatched, and cancelling ends it at once.
  if (receive_ && !receive_->is_done()) receive_->cancel();
  // After a failure, other ranks may still use the pointer.
  if (team_->rank == 0 && block_.size > 0 && !team_->endpoint.failures.of(*team_))
    team_->endpoint.node_memory->discard(block_);
}

SharedBlock SharedPointerServer::publish_pointer(bool is_on_one_node) {
  try {
    if (team_->size() > 1 && is_on_one_node && team_->endpoint.node_memory)
      block_ = team_->endpoint.node_memory->allocate(sizeof(std::atomic<Size>));
  } catch (const Error&) {
    // `ulimit -f` can use up the node's shared memory, which is no reason to fail the open.
  }
  if (block_.size == 0) serve_in_background();
  return block_;
}

std::atomic<Size>& SharedPointerServer::pointer() {
  assert(team_->rank == 0 || block_.size > 0);
  if (block_.size == 0) return private_pointer_;
  if (!mapping_.data()) mapping_ = team_->endpoint.node_memory->map(block_);
  return *reinterpret_cast<std::atomic<Size>*>(mapping_.data());
}

Size SharedPointerServer::call_server(Command command, int reply_tag) {
  command.rank = team_->rank;
  command.reply_tag = reply_tag;
  Size result = 0;
  Status status;
  team_->endpoint.messenger.send({*team_, 0, command_tag}, Buffer::of(command));
  team_->endpoint.messenger.receive({*team_, 0, reply_tag}, Buffer::of(result), status);
  return result;
}

Size SharedPointerServer::advance_pointer(Size by) {
  if (team_->rank != 0 && block_.size == 0)
    return call_server({.kind = Command::Kind::advance, .end = by}, new_reply_tag());
  Size before = pointer();
  while (!pointer().compare_exchange_weak(before, before + std::min(by, INT64_MAX - before))) continue;
  return before;
}

SharedPointerServer::Lock::Lock(SharedPointerServer& server, Size first, Size end, bool is_exclusive)
    : server_(server), reply_tag_(server.new_reply_tag()) {
  const auto kind = is_exclusive ? Command::Kind::lock_exclusive : Command::Kind::lock_shared;
  try {
    server_.call_server({.kind = kind, .first = first, .end = end}, reply_tag_);
  } catch (const std::exception&) {
    // The command may have reached rank 0, where the lock would block the other ranks.
    server_.unlock(reply_tag_);
    throw;
  }
}

void SharedPointerServer::unlock(int reply_tag) noexcept {
  try {
    call_server({Command::Kind::unlock}, reply_tag);
  } catch (const std::exception&) {
    // Rank 0 is lost, and its locks with it. The next call that needs rank 0 reports that.
  }
}

void SharedPointerServer::serve_in_background() {
  if (team_->rank == 0 && team_->size() > 1 && !server_) server_.emplace(team_->endpoint.progress_thread);
}

void SharedPointerServer::post_receive() {
  do {
    receive_ =
        team_->endpoint.messenger.start_receive({*team_, any_source, command_tag}, Buffer::of(incoming_));
    if (!receive_->is_done()) return receive_->notify(*this);
  } while (serve_incoming());
}

// Commands are served here, inside the transport's poll, so that a reply never waits for a task.
void SharedPointerServer::on_done(Request&) {
  if (serve_incoming()) post_receive();
}

// Returns false if the receive failed or was cancelled.
bool SharedPointerServer::serve_incoming() {
  if (receive_->error() || receive_->status.cancelled) return false;
  team_->endpoint.progress.note_event();
  execute(incoming_);
  return true;
}

void SharedPointerServer::execute(const Command& command) {
  assert(team_->rank == 0);
  if (command.kind == Command::Kind::advance) return reply(command, advance_pointer(command.end));
  if (command.kind == Command::Kind::unlock) {
    locks_.remove_if([&](const QueuedLock& queued) {
      return queued.command.rank == command.rank && queued.command.reply_tag == command.reply_tag;
    });
    reply(command, 0);
  } else {
    locks_.push_back({command});
  }
  grant_locks();
}

// A lock waits for all earlier ones that conflict with it, granted or not, so no writer starves.
void SharedPointerServer::grant_locks() {
  for (auto later = locks_.begin(); later != locks_.end(); ++later) {
    const auto conflicts = [&](const QueuedLock& earlier) {
      const Command &a = earlier.command, &b = later->command;
      return a.first < b.end && b.first < a.end &&
             (a.kind == Command::Kind::lock_exclusive || b.kind == Command::Kind::lock_exclusive);
    };
    if (later->is_granted || std::any_of(locks_.begin(), later, conflicts)) continue;
    later->is_granted = true;
    reply(later->command, 0);
  }
}

void SharedPointerServer::reply(const Command& command, Size value) {
  auto pending = std::make_unique<PendingReply>();
  pending->value = value;
  pending->send = team_->endpoint.messenger.start_send(
      {*team_, command.rank, static_cast<int>(command.reply_tag)}, Buffer::of(pending->value));
  if (!pending->send || pending->send->is_done()) return;
  Request& send = *pending->send;
  send.notify(*pending.release());
}

}  // namespace weft::io
