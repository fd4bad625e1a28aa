#include "coll/execution.hpp"

#include <exception>

#include "base/checked.hpp"
#include "coll/mismatch.hpp"
#include "node/shared_copy.hpp"

namespace weft::coll {
namespace {

// True if the ranks' blocks come to so much that a cached copy would only evict what the transfers need.
bool exceeds_cache(const Context& context, Size bytes_each) {
  return bytes_each >= context.team.endpoint.node_policy.uncached_total_min / std::min(context.size, 8);
}

bool is_plain_copy(const Buffer& from, const Buffer& to) {
  return from.host_bytes() && to.host_bytes() && from.size() == to.size() && from.address() != to.address();
}

// For buffers that pass is_plain_copy.
void copy_part(const Context& context, const Buffer& from, const Buffer& to, Size offset, Size bytes) {
  std::byte* const target = to.host_bytes(offset, bytes).value().data();
  const std::byte* const source = from.host_bytes(offset, bytes).value().data();
  if (context.overfills_cache() || exceeds_cache(context, from.size()))
    copy_uncached(context.team.endpoint.node_policy, target, source, bytes);
  else
    std::memmove(target, source, bytes);
}

}  // namespace

bool Steps::advance() {
  while (handle_ && !handle_.done()) {
    Steps*& inner = handle_.promise().awaited;
    if (inner && !inner->advance()) return false;
    inner = nullptr;
    handle_.resume();
    if (!handle_.done() && !inner) return false;
  }
  return true;
}

class Execution::Pending final : public Pooled, public Hook<>, public Listener {
 public:
  Pending(Execution& execution, RequestPtr started, Check wanted, Arrival* result)
      : request(std::move(started)), check(wanted), arrival(result), execution_(execution) {
    request->notify(*this);
  }

  const RequestPtr request;
  Check check;
  Arrival* arrival;
  bool is_cancelled = false;

 private:
  void on_done(Request&) override { execution_.on_finished(*this); }

  Execution& execution_;
};

// Transfers are left only if an exception has cut a call short. They go before the memory that they use.
// Destroying one polls, which may complete the others, so none may have a listener by then.
Execution::~Execution() {
  for (Pending& pending : pending_) pending.request->forget_listener();
  while (!pending_.empty()) delete &pending_.pop_front();
  if (is_linked()) unlink();
  keeps_scratch_ = false;
  release();
}

void Execution::reopen() {
  Request::reopen();
  must_fall_back_ = false;
  fallback_ = nullptr;
  fall_back_messages_.clear();
}

void Execution::take_failure() {
  if (const Error* failure = team_->endpoint.failures.of(*team_, no_process, active_.sequence))
    set_error(*failure);
}

void Execution::allow_in_background(bool calls_user_code) {
  Endpoint& endpoint = team_->endpoint;
  is_nonblocking_ = true;
  may_run_in_background_ = !calls_user_code || endpoint.progress.has_concurrent_callers();
  if (reduces(active_.signature.kind)) endpoint.progress_thread.adopt_floating_point_mode();
}

void Execution::wait() {
  team_->endpoint.progress.wait(*this);
  throw_if_failed();
}

// `is_paused_` is false while this runs, so no other thread schedules it while a user's operation has
// released the lock. It runs inside whichever call polls, so no exception may leave it.
void Execution::run() {
  is_paused_ = false;
  condition = nullptr;
  bool has_ended = false;
  try {
    has_ended = !must_stop() && steps_.advance();
    if (must_fall_back_ && !error()) {
      begin_fallback();
      has_ended = steps_.advance();
    }
    if (has_ended && pending_count_ == 0 && raises_deferred_ && active_.deferred)
      std::rethrow_exception(active_.deferred);
  } catch (...) {
    set_error(current_error());
  }
  if (condition) return;
  // The team of a stage has only some of the ranks, so the execution that includes this one tells them all.
  if (error() && team_->scope.context == team_->context)
    team_->endpoint.messenger.abandon(*team_, active_.sequence, *error());
  if (error()) cancel_pending([](const Pending&) { return true; });
  if (error() || has_ended) most_pending_ = 0;
  if (pending_count_ > most_pending_) {
    is_paused_ = true;
    return;
  }
  release();
  complete();
}

[[gnu::flatten]] void Execution::start_receive(const Context& context, int from, const Buffer& into,
                                               Check check, Arrival* arrival) {
  if (from == no_process) return;
  const Address source{context.team, from, active_.sequence};
  track(team_->endpoint.messenger.start_receive(source, into, {.is_one_of_many = context.is_one_of_many_}),
        check, arrival);
}

void Execution::track(RequestPtr request, Check check, Arrival* arrival) {
  if (!request) return;
  if (request->is_done()) return inspect(*request, check, arrival);
  pending_.push_back(*new (team_->endpoint.pool) Pending(*this, std::move(request), check, arrival));
  ++pending_count_;
}

void Execution::inspect(const Request& finished, Check check, Arrival* arrival) noexcept {
  if (error() || (check != Check::error_only && finished.status.cancelled)) return;
  const Error* failure = finished.error();
  if (check != Check::error_only && (!failure || failure->error_class() == ErrorClass::truncate)) {
    try {
      inspect_message(static_cast<const ReceiveRequest&>(finished), check, arrival);
    } catch (...) {
      set_error(current_error());
    }
  } else if (failure) {
    set_error(*failure);
  }
}

void Execution::inspect_message(const ReceiveRequest& receive, Check check, Arrival* arrival) {
  using enum PackedSignature::Flag;
  const PackedSignature own{active_.packed}, theirs{receive.status.signature};
  const bool is_same_kind = theirs.kind() == own.kind();
  if (check == Check::discarded) {
    if (arrival) arrival->is_fall_back = is_same_kind && theirs.has(fall_back);
    return;
  }
  if (fallback_ && is_same_kind) {
    if (theirs.has(fall_back)) fall_back_messages_.push_back(receive.team.get());
    must_fall_back_ = must_fall_back_ || theirs.has(fall_back) || theirs.digest() != own.digest();
    if (must_fall_back_) return;
  }

  const Partner sender{*team_, *receive.team, receive.status.source};
  const Size bytes = receive.error() ? too_many_bytes : receive.status.bytes;
  const Size capacity = receive.buffer.size();
  const bool is_size_header = arrival && is_same_kind && own.op() == OpId::no_op && theirs.has(size_header);
  if (!is_size_header) check_signature(sender, active_, theirs.bits);
  if (arrival) *arrival = {bytes, is_size_header && bytes == sizeof(Size)};
  if (bytes == capacity || (check == Check::any_size && bytes < capacity)) return;
  (check == Check::block_size ? on_other_block_size : on_other_size)(sender, active_, bytes, capacity);
}

void Execution::on_finished(Pending& pending) {
  const bool had_failed = error() != nullptr;
  inspect(*pending.request, pending.check, pending.arrival);
  pending.unlink();
  delete &pending;
  assert(pending_count_ > 0);
  --pending_count_;
  if (is_paused_ && (pending_count_ <= most_pending_ || (must_stop() && !had_failed)))
    team_->endpoint.progress.schedule(*this);
}

// A cancel may complete and unlink any transfer at once, so the search starts over after each.
void Execution::cancel_pending(FunctionRef<bool(const Pending&)> is_chosen) {
  for (auto next = pending_.begin(); next != pending_.end();) {
    Pending& pending = *next++;
    if (pending.is_cancelled || !is_chosen(pending)) continue;
    pending.is_cancelled = true;
    pending.request->cancel();
    next = pending_.begin();
  }
}

void Execution::cancel_receive_from(int rank) {
  cancel_pending([rank](const Pending& pending) {
    return pending.check != Check::error_only &&
           static_cast<const ReceiveRequest&>(*pending.request).pattern.source == rank;
  });
}

// Replaces the algorithm by its Fallback. Sends stay under way. A receive that is already matched cannot be
// cancelled, so its result is ignored.
void Execution::begin_fallback() {
  assert(fallback_);
  cancel_pending([](const Pending& pending) { return pending.check != Check::error_only; });
  for (Pending& pending : pending_) {
    if (pending.check != Check::error_only) pending.check = Check::discarded;
    pending.arrival = nullptr;
  }
  must_fall_back_ = false;
  active_.packed = PackedSignature{active_.packed}.with_digest(0).bits;
  steps_ = std::exchange(fallback_, nullptr)(context(), fallback_call_);
}

void Execution::release() {
  assert(pending_.empty());
  steps_ = {};
  unused_scratch_ = &scratch_;
  while (scratch_ && !keeps_scratch_) Pool::release(std::exchange(scratch_, scratch_->next));
}

Execution::Scratch* Execution::take_scratch(Size bytes) {
  Scratch*& block = *unused_scratch_;
  if (block && block->bytes < bytes) Pool::release(std::exchange(block, block->next));
  if (!block || block->bytes < bytes)
    block = new (team_->endpoint.pool.allocate(bytes)) Scratch{block, bytes};
  unused_scratch_ = &block->next;
  return block;
}

void Execution::describe(WaitRecord& record) const {
  if (condition) condition->describe(record);
  for (const Pending& pending : pending_) pending.request->describe(record);
}

Context Context::moving(Size bytes) const {
  Context mover = *this;
  mover.overfills_cache_ = exceeds_cache(*this, bytes);
  return mover;
}

[[gnu::flatten]] void Context::send(int to, const Buffer& data) const {
  const ActiveCall& call = execution_.active_;
  include(team.endpoint.messenger.start_send(
      {team, to, call.sequence, call.packed}, data,
      {.is_one_of_many = is_one_of_many_, .is_nonblocking = execution_.is_nonblocking_}));
}

void Context::send_flagged(int to, const Buffer& data, PackedSignature::Flag flag) const {
  const Address destination{team, to, active().sequence, PackedSignature{active().packed}.with(flag).bits};
  include(team.endpoint.messenger.start_send(destination, data));
}

void Context::send_size_header(int to, Size bytes) const {
  Size* const header = table<Size>(1);
  *header = bytes;
  send_flagged(to, Buffer::of(*header), PackedSignature::Flag::size_header);
}

void Context::receive(int from, const Buffer& into) const {
  execution_.start_receive(*this, from, into, Execution::Check::exact_size);
}

void Context::receive_block(int from, const Buffer& into) const {
  execution_.start_receive(*this, from, into, Execution::Check::block_size);
}

void Context::receive_up_to(int from, const Buffer& into, Arrival& arrival) const {
  execution_.start_receive(*this, from, into, Execution::Check::any_size, &arrival);
}

void Context::interrupt(const Error& error) const {
  execution_.set_error(error);
  if (execution_.is_paused_) team.endpoint.progress.schedule(execution_);
}

void Context::include(RequestPtr request) const {
  execution_.track(std::move(request), Execution::Check::error_only);
}

bool Context::Pause::await_ready() const {
  execution.most_pending_ = most_pending;
  return !execution.must_stop() && execution.pending_count_ <= most_pending;
}

void Context::pause(const Condition& condition, bool is_polled) const {
  assert(execution_.pending_count_ == 0);
  execution_.condition = &condition;
  if (is_polled) resume();
}

void Context::throw_if_failed(const Condition& awaited) const {
  const Failures& failures = team.endpoint.failures;
  failures.throw_if_any(team, no_process, active().sequence);
  if (!awaited.holds()) throw Error(*failures.of(team, awaited));
}

void Context::resume() const { team.endpoint.progress.schedule(execution_); }

void Context::describe(WaitRecord& record) const { execution_.describe(record); }

Context::Pause Context::put(int to, const Buffer& data) const {
  send(to, data);
  return finish();
}

Context::Pause Context::get(int from, const Buffer& into) const {
  receive(from, into);
  return finish();
}

Context::Pause Context::exchange(int to, const Buffer& data, int from, const Buffer& into) const {
  send(to, data);
  return get(from, into);
}

void Context::report_block(int sender, Size bytes, Size capacity) const {
  on_other_block_size({*execution_.team_, team, sender}, active(), bytes, capacity);
}

void Context::copy(const Buffer& from, const Buffer& to) const {
  check_block(rank, from.size(), to.size());
  if (from.size() > 0 && is_plain_copy(from, to))
    copy_part(*this, from, to, 0, from.size());
  else if (from.base != to.base || from.type != to.type)
    weft::copy(from, to, from.size());
}

void Context::copy_while_polling(const Buffer& from, const Buffer& to) const {
  constexpr Size piece = 32 * KiB;
  const Size bytes = from.size();
  if (bytes <= 2 * piece || !is_plain_copy(from, to)) return copy(from, to);
  for (Size at = 0; at < bytes; at += piece) {
    team.endpoint.progress.poll_transports();
    copy_part(*this, from, to, at, std::min(piece, bytes - at));
  }
}

Buffer Context::scratch(Size count, const Datatype& type) const {
  using Scratch = Execution::Scratch;
  const Datatype::Footprint footprint = type.footprint(count);
  const Size first = footprint.first & -Size{alignof(Scratch)};  // keeps the base aligned
  const Size bytes = checked_add(footprint.size, footprint.first - first + Size{sizeof(Scratch)});
  return {Buffer::displace(execution_.take_scratch(bytes) + 1, -first), count, &type};
}

Buffer Context::prefix(const Buffer& data, Size bytes) const {
  if (bytes == data.size()) return data;
  if (data.is_contiguous()) return data.as_bytes().elements(0, bytes);
  const Buffer packed = scratch(bytes);
  weft::copy(data, packed, bytes);
  return packed;
}

ActiveCall& Context::active() const { return execution_.active_; }

Status& Context::status() const { return execution_.status; }

}  // namespace weft::coll
