#include "rma/courier.hpp"

#include <optional>

#include "p2p/endpoint.hpp"
#include "rma/complaints.hpp"
#include "rma/stream.hpp"

namespace weft::rma {
namespace {

constexpr Size most_errands = 1024;
constexpr Size most_copied_bytes = 1 * MiB;
// An origin that never has to wait must still take in what targets send back.
constexpr unsigned calls_between_polls = 256;

// For a caller that waits for its own errand.
class Outcome final : public Tally {
 public:
  bool take_error(const Error& caught) override {
    error = copy_of(caught);
    return true;
  }

  bool is_settled = false;
  ErrorPtr error;

 private:
  void on_settled() override { is_settled = true; }
};

Awaited service_from(const Team& team, int rank) { return Awaited({Need::Kind::service, &team, rank}); }

class OldestErrand final : public Waitable {
 public:
  OldestErrand(const Team& team, const List<Errand, Courier>& errands) : team_(team), errands_(errands) {}
  void describe(WaitRecord& record) const override {
    if (!errands_.empty()) service_from(team_, errands_.front().channel.rank).describe(record);
  }

 private:
  const Team& team_;
  const List<Errand, Courier>& errands_;
};

}  // namespace

// A put that is streamed from the user's buffer.
class Courier::Delivery final : public Errand, public Stream {
 public:
  Delivery(Courier& courier, Channel& to, Tally* counted_in, const Order& order, Bytes data)
      : Errand(to, counted_in, ++courier.last_serial_), Stream(order, data), courier_(courier) {}

 private:
  void on_end(const Error* failure) override { courier_.finish(*this, failure); }

  Courier& courier_;
};

// A read or write by the transport. Should that fail, messages do the work, and this waits for them.
class Courier::Direct final : public Errand, public Completion, Tally {
 public:
  Direct(Courier& courier, Channel& to, Tally* counted_in, Action action, MutableBytes local,
         std::uint64_t address)
      : Errand(to, counted_in, ++courier.last_serial_),
        courier_(courier),
        action_(action),
        local_(local),
        address_(address) {}

 private:
  void on_transferred(bool success) override {
    if (!success) courier_.team_.endpoint.peers.guard(channel.peer, [&] { use_messages(); });
    const Error* failure = success ? nullptr : channel.peer.failure.get();
    if (failure && !take_error(*failure)) courier_.keep_error(channel, *failure);
    release();
  }
  void use_messages() {
    if (action_ == Action::get)
      return courier_.fetch(channel, Slice::of(Buffer::of_bytes(local_.data(), std::ssize(local_))), address_,
                            this);
    courier_.deliver(channel, local_, address_, this);
    courier_.send_flush(channel, this);
  }
  bool take_error(const Error& error) override { return tally && tally->take_error(error); }
  void on_settled() override { courier_.finish(*this, nullptr); }

  Courier& courier_;
  const Action action_;
  const MutableBytes local_;
  const std::uint64_t address_;
};

Courier::~Courier() {
  for (auto& entry : channels_)
    while (!entry.second.questions.empty()) finish_question(entry.second, nullptr);
}

Channel& Courier::channel_to(int rank) {
  return channels_.try_emplace(rank, team_.endpoint.peers.at(*team_.group, rank), rank).first->second;
}

void Courier::wait_for_room(Channel& channel) {
  Progress& progress = team_.endpoint.progress;
  if (++calls_ % calls_between_polls == 0) progress.poll();
  progress.wait_until(service_from(team_, channel.rank), [&] {
    return channel.peer.is_clear() && errand_count_ < most_errands && copied_bytes_ < most_copied_bytes;
  });
  if (channel.peer.failure) throw Error(*channel.peer.failure);
}

void Courier::tell(Channel& channel, const Order& order, Bytes payload) {
  wait_for_room(channel);
  team_.endpoint.peers.send(channel.peer, to_header(order), payload);
  note_write(channel);
}

void Courier::ask(Channel& channel, const Order& order, Bytes payload, const Slice& into, Tally* tally) {
  wait_for_room(channel);
  send_question(channel, order, payload, into, tally);
}

void Courier::put(Channel& channel, Bytes data, std::uint64_t address, const std::optional<RemoteKey>& key,
                  Tally* tally) {
  wait_for_room(channel);
  const MutableBytes local(const_cast<std::byte*>(data.data()), data.size());
  if (!key || !start_direct(channel, Action::put, local, address, *key, tally))
    deliver(channel, data, address, tally);
}

void Courier::get(Channel& channel, const Slice& into, std::uint64_t address,
                  const std::optional<RemoteKey>& key, Tally* tally) {
  wait_for_room(channel);
  if (!key || !start_direct(channel, Action::get, into.bytes(), address, *key, tally))
    fetch(channel, into, address, tally);
}

Facts Courier::locate(Channel& channel, const Run* run, Action purpose) {
  Facts facts;
  Outcome outcome;
  const Order order =
      run ? listing(team_.context, Action::locate, 1) : Order{team_.context, 0, Action::locate};
  send_question(channel, order, run ? bytes_of(*run) : Bytes(), Slice::of(Buffer::of(facts)), &outcome);
  outcome.release();
  const auto is_answered = [&] { return outcome.is_settled; };
  try {
    team_.endpoint.progress.wait_until(service_from(team_, channel.rank), is_answered);
  } catch (...) {
    team_.endpoint.messenger.poll_until(is_answered);  // the answer goes to this function's variables
    throw;
  }
  if (!outcome.error) return facts;
  if (run && outcome.error->error_class() == ErrorClass::rma_range)
    throw unattached(team_, channel.rank, {run->address, run->length, purpose});
  throw Error(*outcome.error);
}

void Courier::deliver(Channel& channel, Bytes data, std::uint64_t address, Tally* tally) {
  note_write(channel);
  const Order order{team_.context, address, Action::put};
  if (send_at_once(channel.peer, order, data)) return;
  auto& delivery = *new (team_.endpoint.pool) Delivery(*this, channel, tally, order, data);
  begin(delivery);
  team_.endpoint.peers.send(channel.peer, delivery);
}

void Courier::fetch(Channel& channel, const Slice& into, std::uint64_t address, Tally* tally) {
  const Order order = listing(team_.context, Action::get, 1);
  send_question(channel, order, bytes_of(Run{address, into.size}), into, tally);
}

void Courier::send_question(Channel& channel, const Order& order, Bytes payload, const Slice& into,
                            Tally* tally) {
  // A large answer is streamed from the window; only one that fits a message may be a copy.
  const Size copied = into.size <= channel.peer.link.limits.message ? into.size : 0;
  auto& question = *new (team_.endpoint.pool) Question(channel, tally, ++last_serial_, into, copied);
  begin(question);
  copied_bytes_ += copied;
  channel.questions.push_back(question);
  if (unconfirmed_.holds(channel)) unconfirmed_.remove(channel);
  if (channel.peer.failure) return finish_question(channel, channel.peer.failure.get());
  team_.endpoint.peers.send(channel.peer, to_header(order), payload);
}

void Courier::send_flush(Channel& channel, Tally* tally) {
  send_question(channel, {team_.context, 0, Action::flush}, {}, {}, tally);
}

bool Courier::start_direct(Channel& channel, Action action, MutableBytes local, std::uint64_t address,
                           const RemoteKey& key, Tally* tally) {
  auto& direct = *new (team_.endpoint.pool) Direct(*this, channel, tally, action, local, address);
  begin(direct);
  Link& link = channel.peer.link;
  bool started = false;
  team_.endpoint.peers.guard(channel.peer, [&] {
    started = action == Action::put ? link.write(local, address, key, direct)
                                    : link.read(local, address, key, direct);
  });
  if (!started) finish(direct, nullptr);
  return started;
}

void Courier::note_write(Channel& channel) {
  if (!unconfirmed_.holds(channel)) unconfirmed_.push_back(channel);
}

void Courier::keep_error(Channel& channel, const Error& error) {
  if (channel.error) return;
  channel.error = copy_of(error);
  failed_.push_back(channel);
}

void Courier::begin(Errand& errand) {
  errands_.push_back(errand);
  errand.channel.errands.push_back(errand);
  ++errand_count_;
  if (errand.tally) errand.tally->hold();
}

void Courier::finish(Errand& errand, const Error* error) {
  Tally* tally = errand.tally;
  if (error && !(tally && tally->take_error(*error))) keep_error(errand.channel, *error);
  errands_.remove(errand);
  errand.channel.errands.remove(errand);
  --errand_count_;
  delete &errand;
  if (tally) tally->release();
}

void Courier::finish_question(Channel& channel, const Error* error) {
  Question& question = channel.questions.pop_front();
  copied_bytes_ -= question.copied_bytes;
  finish(question, error);
}

void Courier::confirm(Channel* channel) {
  if (channel && unconfirmed_.holds(*channel)) send_flush(*channel, nullptr);
  while (!channel && !unconfirmed_.empty()) send_flush(unconfirmed_.front(), nullptr);
}

bool Courier::forget_unconfirmed() {
  const bool had_any = !unconfirmed_.empty();
  while (!unconfirmed_.empty()) unconfirmed_.pop_front();
  return had_any;
}

// Errands that other threads begin meanwhile are not waited for.
void Courier::settle(Channel* channel) {
  const std::uint64_t last = last_serial_;
  const auto is_past = [last](const auto& list) { return list.empty() || list.front().serial > last; };
  Progress& progress = team_.endpoint.progress;
  if (channel)
    progress.wait_until(service_from(team_, channel->rank), [&] { return is_past(channel->errands); });
  else
    progress.wait_until(OldestErrand(team_, errands_), [&] { return is_past(errands_); });
}

void Courier::report_errors(Channel* channel) {
  if (channel ? !channel->error : failed_.empty()) return;
  Channel& first = channel ? *channel : failed_.front();
  const ErrorPtr error = std::move(first.error);
  failed_.remove(first);
  while (!channel && !failed_.empty()) failed_.pop_front().error = nullptr;
  throw Error(*error);
}

void Courier::on_answer(int rank, Bytes payload) {
  Channel& channel = channels_.at(rank);
  if (channel.questions.front().take(payload)) finish_question(channel, nullptr);
}

void Courier::on_refusal(int rank, const Refusal& refusal) {
  Channel& channel = channels_.at(rank);
  if (!is_question(refusal.action) && channel.error) return;
  const Error error = unattached(team_, rank, refusal);
  if (is_question(refusal.action))
    finish_question(channel, &error);
  else
    keep_error(channel, error);
}

std::byte* Courier::receive_buffer(int rank) const {
  return channels_.at(rank).questions.front().receive_buffer();
}

void Courier::on_failure(const Peer& peer, const Error& why) {
  for (auto& entry : channels_)
    while (&entry.second.peer == &peer && !entry.second.questions.empty())
      finish_question(entry.second, &why);
}

}  // namespace weft::rma
