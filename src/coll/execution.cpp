#include "coll/execution.hpp"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "base/checked.hpp"
#include "coll/agreement.hpp"
#include "os/shared_copy.hpp"
#include "p2p/endpoint.hpp"

namespace weft::coll {
namespace {

// Where the ranks' blocks come to this much, a copy would only push out of the cache what transfers need.
constexpr Size least_uncached_total = 16 * MiB;

bool overfills_cache(const Context& context, Size bytes_each) {
  return bytes_each >= least_uncached_total / std::min(context.size, 8);
}

bool is_plain_copy(const Buffer& from, const Buffer& to) {
  return from.is_contiguous() && to.is_contiguous() && from.size() == to.size() && from.start() != to.start();
}

void copy_part(const Context& context, const Buffer& from, const Buffer& to, Size offset, Size bytes) {
  if (context.is_cold() || overfills_cache(context, from.size()))
    os::copy_uncached(to.start() + offset, from.start() + offset, bytes);
  else
    std::memmove(to.start() + offset, from.start() + offset, bytes);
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
  Pending(Execution& execution, RequestPtr started, bool own_receive)
      : request(std::move(started)), is_own_receive(own_receive), execution_(execution) {
    request->notify(*this);
  }

  const RequestPtr request;
  const bool is_own_receive;
  bool is_cancelled = false;

 private:
  void on_done(Request&) override { execution_.on_finished(*this); }

  Execution& execution_;
};

Execution::~Execution() { release(); }

void Execution::start(FunctionRef<Steps(Context)> make) {
  steps_ = make(context());
  run();
}

void Execution::run_to_end(FunctionRef<Steps(Context)> make) {
  start(make);
  team_->endpoint.progress.wait(*this);
  throw_if_failed();
}

// Nothing schedules this while it runs, not even while a user's operation has let go of the lock.
void Execution::run() {
  is_paused_ = false;
  bool has_ended = false;
  try {
    has_ended = !error() && steps_.advance();
  } catch (const Error& why) {
    set_error(why);
  } catch (const std::bad_alloc&) {
    set_error({ErrorClass::no_mem, "out of memory for the intermediate results of a collective"});
  }
  if (error()) cancel_pending();
  if (error() || has_ended) most_pending_ = 0;
  if (pending_count_ > most_pending_) {
    is_paused_ = true;
    return;
  }
  release();
  complete();
}

void Execution::track(RequestPtr request, bool is_own_receive) {
  if (!request) return;
  if (request->is_done()) return inspect(*request, is_own_receive);
  pending_.push_back(*new (team_->endpoint.pool) Pending(*this, std::move(request), is_own_receive));
  ++pending_count_;
}

void Execution::inspect(const Request& finished, bool is_own_receive) {
  if (error()) return;
  const Error* failure = finished.error();
  if (is_own_receive && (!failure || failure->error_class() == ErrorClass::truncate)) {
    const auto& receive = static_cast<const ReceiveRequest&>(finished);
    const Status& got = finished.status;
    try {
      const Partner sender{*team_, *receive.team, got.source};
      check_mark(sender, turn_, got.signature);
      check_size(sender, turn_, failure ? too_many_bytes : got.bytes, receive.buffer.size());
    } catch (const Error& why) {
      set_error(why);
    }
  } else if (failure) {
    set_error(*failure);
  }
}

void Execution::on_finished(Pending& pending) {
  const bool had_failed = error() != nullptr;
  inspect(*pending.request, pending.is_own_receive);
  pending.unlink();
  delete &pending;
  --pending_count_;
  if (is_paused_ && (pending_count_ <= most_pending_ || (error() && !had_failed)))
    team_->endpoint.progress.schedule(*this);
}

// A cancel may end any transfer on the spot, so the list is rotated and not iterated over.
void Execution::cancel_pending() {
  while (!pending_.empty() && !pending_.front().is_cancelled) {
    Pending& next = pending_.pop_front();
    pending_.push_back(next);
    next.is_cancelled = true;
    next.request->cancel();
  }
}

void Execution::release() {
  steps_ = {};
  while (scratch_) Pool::release(std::exchange(scratch_, scratch_->next));
}

void Execution::describe(WaitRecord& record) const {
  for (const Pending& pending : pending_) pending.request->describe(record);
}

Context Context::moving(Size bytes) const {
  Context mover = *this;
  mover.is_cold_ = overfills_cache(*this, bytes);
  return mover;
}

[[gnu::flatten]] void Context::send(int to, const Buffer& data) const {
  const NumberedCall& turn = execution_.turn_;
  const bool is_reduction = turn.signature.op != OpId::no_op;
  const Address destination{team, to, turn.tag, turn.mark, is_hub_, /*is_fresh=*/is_reduction};
  include(team.endpoint.messenger.start_send(destination, data));
}

[[gnu::flatten]] void Context::receive(int from, const Buffer& into) const {
  if (from == no_process) return;
  const Address source{
      .team = team, .rank = from, .tag = execution_.turn_.tag, .is_hub = is_hub_, .is_cold = is_cold_};
  execution_.track(team.endpoint.messenger.start_receive(source, into), true);
}

void Context::include(RequestPtr request) const { execution_.track(std::move(request), false); }

bool Context::Pause::await_ready() const {
  execution.most_pending_ = most_pending;
  return execution.may_resume();
}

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

void Context::copy(const Buffer& from, const Buffer& to, int giver) const {
  check_size({*execution_.team_, team, giver}, execution_.turn_, from.size(), to.size());
  if (from.size() > 0 && is_plain_copy(from, to))
    copy_part(*this, from, to, 0, from.size());
  else if (from.base != to.base || from.type != to.type)
    weft::copy(from, to, from.size());
}

void Context::copy_meanwhile(const Buffer& from, const Buffer& to) const {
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
  execution_.scratch_ = new (pool().allocate(bytes)) Scratch{execution_.scratch_};
  return {Buffer::displace(execution_.scratch_ + 1, -first), count, &type};
}

Status& Context::status() const { return execution_.status; }

Pool& Context::pool() const { return team.endpoint.pool; }

}  // namespace weft::coll
