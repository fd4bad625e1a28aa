#include "rma/origin_engine.hpp"

#include "node/memory.hpp"
#include "p2p/endpoint.hpp"
#include "p2p/stream.hpp"

namespace weft::rma {
namespace {

constexpr Size max_operations = 1024;
constexpr Size max_copied_bytes = 1 * MiB;
// An origin that never has to wait must still poll for what its targets send back.
constexpr unsigned calls_between_polls = 256;
// Several round trips between two sockets, and about as long as a few direct reads of that size.
constexpr os::Nanoseconds quick_get_patience(Size size) { return 5 * os::microsecond + size / 4; }

class AccessRequest final : public Request, public CompletionCounter {
 public:
  AccessRequest(const Team& team, int rank) : team_(&team), rank_(rank) {}
  ~AccessRequest() override {
    forget_listener();
    team_->endpoint.messenger.poll_until([&] { return is_done(); });
  }

  void describe(WaitRecord& record) const override {
    record.needs.push_back({Need::Kind::service, team_.get(), rank_});
  }
  bool take_error(const Error& caught) override {
    set_error(caught);
    return true;
  }

 private:
  void on_zero() override { complete(); }

  Ref<const Team> team_;
  int rank_;
};

Awaited service_from(const Team& team, int rank) { return Awaited({Need::Kind::service, &team, rank}); }

bool should_ask_for_ack(const Channel& channel) {
  return channel.flushes_each_write && channel.writes_since_flush == 0 && channel.ack == Channel::Ack::none;
}

RmaHeader get_header(const Team& team) {
  return {.window = team.context, .address = 1, .action = Action::get, .has_run_list = true};
}

}  // namespace

// A put that is streamed from the user's buffer.
class OriginEngine::StreamedPut final : public PendingOperation, public Stream {
 public:
  StreamedPut(OriginEngine& engine, Channel& to, CompletionCounter* given_counter, const RmaHeader& header,
              Bytes data)
      : PendingOperation(to, given_counter),
        Stream(data_, 0, std::ssize(data), Sizes::whole_messages(to.peer.link)),
        origin_engine_(engine),
        header_(header),
        data_(Buffer::of_bytes(data.data(), std::ssize(data))) {}

 private:
  Header header_at(Size offset) const override {
    return to_header(RmaHeader{header_.window, header_.address + offset, Action::put});
  }
  void on_end(const Error* failure, bool) override { origin_engine_.finish(*this, failure); }

  OriginEngine& origin_engine_;
  const RmaHeader header_;
  const Buffer data_;
};

// A direct read or write. If it fails, messages move the data, and this object counts them.
class OriginEngine::DirectTransfer final : public PendingOperation, public Completion, CompletionCounter {
 public:
  DirectTransfer(OriginEngine& engine, Channel& to, CompletionCounter* given_counter, Action action,
                 MutableBytes local, std::uint64_t address)
      : PendingOperation(to, given_counter),
        origin_engine_(engine),
        action_(action),
        local_(local),
        address_(address) {}

 private:
  void on_transferred(bool success) override {
    if (!success) origin_engine_.team_.endpoint.peers.try_or_lose(channel.peer, [&] { use_messages(); });
    const Error* failure = success ? nullptr : channel.peer.failure.get();
    if (failure && !take_error(*failure)) origin_engine_.keep_error(channel, *failure);
    decrement();
  }
  void use_messages() {
    if (action_ == Action::get)
      return origin_engine_.get_by_messages(
          channel, Slice::of(Buffer::of_bytes(local_.data(), std::ssize(local_))), address_, this);
    origin_engine_.put_by_messages(channel, local_, address_, this);
    origin_engine_.send_flush(channel, this);
  }
  bool take_error(const Error& error) override { return counter && counter->take_error(error); }
  void on_zero() override { origin_engine_.finish(*this, nullptr); }

  OriginEngine& origin_engine_;
  const Action action_;
  const MutableBytes local_;
  const std::uint64_t address_;
};

OriginEngine::~OriginEngine() {
  for (auto& entry : channels_)
    while (!entry.second.pending_replies.empty()) finish_reply(entry.second, nullptr);
}

Channel& OriginEngine::channel_to(int rank) {
  return channels_.try_emplace(rank, team_.endpoint.peers.at(*team_.group, rank), rank).first->second;
}

void OriginEngine::wait_for_space(Channel& channel) {
  Progress& progress = team_.endpoint.progress;
  if (++calls_ % calls_between_polls == 0) progress.poll();
  progress.wait_until(service_from(team_, channel.rank), [&] {
    return channel.peer.is_clear() && operation_count_ < max_operations && copied_bytes_ < max_copied_bytes;
  });
  if (channel.peer.failure) throw Error(*channel.peer.failure);
}

void OriginEngine::send_write(Channel& channel, RmaHeader header, Bytes payload) {
  wait_for_space(channel);
  header.wants_ack = should_ask_for_ack(channel);
  team_.endpoint.peers.send(channel.peer, to_header(header), payload);
  note_write(channel, header.wants_ack);
}

void OriginEngine::send_request(Channel& channel, const RmaHeader& header, Bytes payload, const Slice& into,
                                CompletionCounter* counter) {
  wait_for_space(channel);
  start_request(channel, header, payload, into, counter);
}

void OriginEngine::put(Channel& channel, Bytes data, std::uint64_t address,
                       const std::optional<RemoteKey>& key, CompletionCounter* counter) {
  wait_for_space(channel);
  const MutableBytes local(const_cast<std::byte*>(data.data()), data.size());
  if (!key || !start_direct(channel, Action::put, local, address, *key, counter))
    put_by_messages(channel, data, address, counter);
}

void OriginEngine::get(Channel& channel, const Slice& into, std::uint64_t address,
                       const std::optional<RemoteKey>& key, CompletionCounter* counter) {
  wait_for_space(channel);
  if (!key || !start_direct(channel, Action::get, *into.host_bytes(), address, *key, counter))
    get_by_messages(channel, into, address, counter);
}

// The waiting flag alone would not do: ranks that access each other are between two waits at the same time.
bool OriginEngine::is_likely_to_answer(const Channel& channel) const {
  NodeMemory* node = team_.endpoint.node_memory;
  if (!node || team_.endpoint.progress.is_oversubscribed()) return false;
  const std::optional<int> index = node->local_index_of(channel.peer.id());
  return index && node->doorbell().record(*index).asleep != Doorbell::program &&
         (channel.is_target_in_mpi || node->is_waiting(channel.peer.id()));
}

Size OriginEngine::get_quickly(Channel& channel, MutableBytes into, std::uint64_t address) {
  Size done = 0;
  while (done < std::ssize(into)) {
    const Size size = std::min(channel.peer.link.limits.message, std::ssize(into) - done);
    if (!try_quick_get(channel, into.subspan(done, size), address + done)) break;
    done += size;
  }
  return done;
}

// For one message. Its reply is not taken to confirm earlier writes, because nobody may be left to wait for
// it.
bool OriginEngine::try_quick_get(Channel& channel, MutableBytes into, std::uint64_t address) {
  const Size size = std::ssize(into);
  if (channel.awaits_quick_reply || !channel.pending_replies.empty() || channel.peer.failure ||
      !is_likely_to_answer(channel) ||
      !send_at_once(channel.peer, get_header(team_), bytes_of(Run{address, size})))
    return false;
  QuickGet get{into};
  channel.awaits_quick_reply = true;
  channel.quick_get = &get;
  const auto give_up = [&] {
    channel.quick_get = nullptr;
    channel.is_target_in_mpi = false;
  };
  const os::Scheduler& clock = team_.endpoint.scheduler;
  const os::Nanoseconds deadline = clock.now() + quick_get_patience(size);
  try {
    team_.endpoint.progress.wait_until(service_from(team_, channel.rank),
                                       [&] { return get.is_done || clock.now() > deadline; });
  } catch (...) {
    if (!get.is_done) give_up();
    throw;
  }
  if (!get.is_done) give_up();
  return get.is_done;
}

RequestPtr OriginEngine::request_for(int rank, FunctionRef<void(CompletionCounter*)> start) {
  std::unique_ptr<AccessRequest> request(new (team_.endpoint.pool) AccessRequest(team_, rank));
  try {
    start(request.get());
  } catch (...) {
    request->decrement();
    Request::abandon(std::move(request));
    throw;
  }
  request->decrement();
  return request;
}

// If the wait throws, the request's destructor waits for the reply, which goes to the caller's variables.
ErrorPtr OriginEngine::ask(Channel& channel, const RmaHeader& header, Bytes payload, const Buffer& reply) {
  const RequestPtr request = request_for(channel.rank, [&](CompletionCounter* counter) {
    start_request(channel, header, payload, Slice::of(reply), counter);
  });
  team_.endpoint.progress.wait(*request);
  return request->error() ? copy_of(*request->error()) : nullptr;
}

MemoryInfo OriginEngine::locate(Channel& channel, const Run* run, Action purpose) {
  MemoryInfo info;
  const RmaHeader header{.window = team_.context,
                         .address = run ? 1U : 0U,
                         .action = Action::locate,
                         .has_run_list = run != nullptr};
  const ErrorPtr error = ask(channel, header, run ? bytes_of(*run) : Bytes(), Buffer::of(info));
  if (!error) return info;
  if (run && error->error_class() == ErrorClass::rma_range)
    throw unattached(team_, channel.rank, {run->address, run->length, purpose});
  throw Error(*error);
}

gpu::Offer OriginEngine::ask_for_offer(Channel& channel) {
  gpu::Offer offer;
  if (const ErrorPtr error = ask(channel, {team_.context, 0, Action::offer}, {}, Buffer::of(offer)))
    throw Error(*error);
  return offer;
}

void OriginEngine::put_by_messages(Channel& channel, Bytes data, std::uint64_t address,
                                   CompletionCounter* counter) {
  RmaHeader header{team_.context, address, Action::put};
  header.wants_ack = should_ask_for_ack(channel);
  const bool is_sent = send_at_once(channel.peer, header, data);
  note_write(channel, is_sent && header.wants_ack);
  if (is_sent) return;
  auto& streamed = *new (team_.endpoint.pool) StreamedPut(*this, channel, counter, header, data);
  begin(streamed);
  team_.endpoint.peers.send(channel.peer, streamed);
}

void OriginEngine::get_by_messages(Channel& channel, const Slice& into, std::uint64_t address,
                                   CompletionCounter* counter) {
  start_request(channel, get_header(team_), bytes_of(Run{address, into.size}), into, counter);
}

void OriginEngine::start_request(Channel& channel, const RmaHeader& header, Bytes payload, const Slice& into,
                                 CompletionCounter* counter) {
  if (channel.ack == Channel::Ack::confirms_all) channel.ack = Channel::Ack::outdated;
  expect_reply(channel, into, counter);
  team_.endpoint.peers.send(channel.peer, to_header(header), payload);
}

void OriginEngine::expect_reply(Channel& channel, const Slice& into, CompletionCounter* counter) {
  // The target streams a large reply from its window, and copies only one that fits in a message.
  const Size copied = into.size <= channel.peer.link.limits.message ? into.size : 0;
  auto& pending = *new (team_.endpoint.pool) PendingReply(channel, counter, into, copied);
  begin(pending);
  copied_bytes_ += copied;
  channel.pending_replies.push_back(pending);
  if (unconfirmed_.holds(channel)) unconfirmed_.remove(channel);
  if (channel.peer.failure) finish_reply(channel, channel.peer.failure.get());
}

void OriginEngine::send_flush(Channel& channel, CompletionCounter* counter) {
  start_request(channel, {team_.context, 0, Action::flush}, {}, {}, counter);
}

bool OriginEngine::start_direct(Channel& channel, Action action, MutableBytes local, std::uint64_t address,
                                const RemoteKey& key, CompletionCounter* counter) {
  auto& direct = *new (team_.endpoint.pool) DirectTransfer(*this, channel, counter, action, local, address);
  begin(direct);
  Link& link = channel.peer.link;
  bool started = false;
  team_.endpoint.peers.try_or_lose(channel.peer, [&] {
    started = action == Action::put ? link.write(local, address, key, direct)
                                    : link.read(local, address, key, direct);
  });
  if (!started) finish(direct, nullptr);
  return started;
}

void OriginEngine::note_write(Channel& channel, bool asks_for_ack) {
  ++channel.writes_since_flush;
  if (asks_for_ack)
    channel.ack = Channel::Ack::confirms_all;
  else if (channel.ack == Channel::Ack::confirms_all)
    channel.ack = Channel::Ack::outdated;
  if (!unconfirmed_.holds(channel)) unconfirmed_.push_back(channel);
}

void OriginEngine::keep_error(Channel& channel, const Error& error) {
  if (channel.error) return;
  channel.error = copy_of(error);
  failed_.push_back(channel);
}

void OriginEngine::begin(PendingOperation& operation) {
  operation.serial = ++last_serial_;
  operations_.push_back(operation);
  operation.channel.operations.push_back(operation);
  ++operation_count_;
  if (operation.counter) operation.counter->increment();
}

void OriginEngine::finish(PendingOperation& operation, const Error* error) {
  CompletionCounter* counter = operation.counter;
  if (error && !(counter && counter->take_error(*error))) keep_error(operation.channel, *error);
  operations_.remove(operation);
  operation.channel.operations.remove(operation);
  --operation_count_;
  assert(operation_count_ >= 0 && (operation_count_ == 0) == operations_.empty());
  delete &operation;
  if (counter) counter->decrement();
}

void OriginEngine::finish_reply(Channel& channel, const Error* error) {
  PendingReply& pending = channel.pending_replies.pop_front();
  copied_bytes_ -= pending.copied_bytes;
  finish(pending, error);
}

void OriginEngine::confirm(Channel* channel) {
  if (channel) confirm_writes(*channel);
  while (!channel && !unconfirmed_.empty()) confirm_writes(unconfirmed_.front());
}

void OriginEngine::confirm_writes(Channel& channel) {
  if (const Size writes = std::exchange(channel.writes_since_flush, 0))
    channel.flushes_each_write = writes == 1;
  if (!unconfirmed_.holds(channel)) return;
  if (channel.ack != Channel::Ack::confirms_all) return send_flush(channel, nullptr);
  expect_reply(channel, {}, nullptr);
  channel.ack = Channel::Ack::awaited;
}

bool OriginEngine::forget_unconfirmed() {
  const bool had_any = !unconfirmed_.empty();
  while (!unconfirmed_.empty()) unconfirmed_.pop_front();
  return had_any;
}

// Operations that other threads begin during the wait are not waited for.
void OriginEngine::wait_for_operations(Channel* channel) {
  const std::uint64_t last = last_serial_;
  const auto is_past = [last](const auto& list) { return list.empty() || list.front().serial > last; };
  Progress& progress = team_.endpoint.progress;
  if (channel)
    progress.wait_until(service_from(team_, channel->rank), [&] { return is_past(channel->operations); });
  else
    progress.wait_until(*this, [&] { return is_past(operations_); });
}

void OriginEngine::wait_for_late_replies() {
  for (const auto& entry : channels_) {
    const Channel& channel = entry.second;
    team_.endpoint.progress.wait_until(service_from(team_, channel.rank),
                                       [&] { return !channel.awaits_quick_reply || channel.peer.failure; });
  }
}

// A wait for the operations of all channels needs the target of the oldest.
void OriginEngine::describe(WaitRecord& record) const {
  if (!operations_.empty()) service_from(team_, operations_.front().channel.rank).describe(record);
}

void OriginEngine::report_errors(Channel* channel) {
  if (channel ? !channel->error : failed_.empty()) return;
  Channel& first = channel ? *channel : failed_.front();
  const ErrorPtr error = std::move(first.error);
  failed_.remove(first);
  while (!channel && !failed_.empty()) failed_.pop_front().error = nullptr;
  throw Error(*error);
}

void OriginEngine::on_reply(int rank, Bytes payload, bool is_from_progress_thread) {
  Channel& channel = channels_.at(rank);
  const bool is_late = channel.awaits_quick_reply && !channel.quick_get;
  channel.is_target_in_mpi = !is_from_progress_thread && !is_late;
  if (!std::exchange(channel.awaits_quick_reply, false)) {
    if (channel.pending_replies.front().take(payload)) finish_reply(channel, nullptr);
  } else if (QuickGet* get = std::exchange(channel.quick_get, nullptr)) {
    copy_bytes(get->into.data(), payload.data(), std::ssize(get->into));
    get->is_done = true;
  }
}

void OriginEngine::on_ack(int rank, bool is_from_progress_thread) {
  Channel& channel = channels_.at(rank);
  channel.is_target_in_mpi = !is_from_progress_thread;
  const Channel::Ack ack = std::exchange(channel.ack, Channel::Ack::none);
  if (ack == Channel::Ack::awaited && !channel.pending_replies.empty()) finish_reply(channel, nullptr);
  if (ack == Channel::Ack::confirms_all && unconfirmed_.holds(channel)) unconfirmed_.remove(channel);
}

void OriginEngine::on_range_error(int rank, const RangeError& range_error) {
  Channel& channel = channels_.at(rank);
  if (!needs_reply(range_error.action) && channel.error) return;
  const Error error = unattached(team_, rank, range_error);
  if (needs_reply(range_error.action))
    finish_reply(channel, &error);
  else
    keep_error(channel, error);
}

std::byte* OriginEngine::receive_buffer(int rank) const {
  const Channel& channel = channels_.at(rank);
  // A quick get may be given up while its reply is arriving, so that must not reach the user's buffer.
  return channel.awaits_quick_reply ? nullptr : channel.pending_replies.front().receive_buffer();
}

void OriginEngine::on_failure(const Peer& peer, const Error& why) {
  for (auto& entry : channels_)
    while (&entry.second.peer == &peer && !entry.second.pending_replies.empty())
      finish_reply(entry.second, &why);
}

}  // namespace weft::rma
