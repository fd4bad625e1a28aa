// The wait and test calls. MPI_Request_get_status and its variants are tests that do not free the request.
#include <optional>

#include "api/calls/helpers.hpp"

namespace weft::api::calls {
namespace {

using Use = RequestSlot::Use;

constexpr int none_done = -1;
constexpr int none_active = -2;

bool is_pending(const RequestSlot* slot) { return slot && slot->work && !slot->work->has_result(); }

// After a death or a revocation, the other requests of an array might wait for this rank's recovery.
bool needs_recovery(const Requests& requests) {
  for (int i = 0; i < requests.size(); ++i) {
    const RequestSlot* slot = requests.find(i);
    if (!slot || !slot->is_active() || !slot->work || is_pending(slot)) continue;
    if (!slot->is_done() || (slot->work->error() && slot->work->error()->is_recoverable())) return true;
  }
  return false;
}

// Tells the deadlock detector what the pending requests of an array wait for.
auto awaited_requests(const Requests& requests, bool any_suffices) {
  return Described([&requests, any_suffices](WaitRecord& record) {
    record.any_suffices = any_suffices;
    for (int i = 0; i < requests.size(); ++i) {
      const RequestSlot* slot = requests.find(i);
      if (!is_pending(slot)) continue;
      WaitRecord own;
      slot->work->describe(own);
      // If one request suffices and this one depends on no other rank, the wait cannot deadlock.
      if (own.needs.empty() && any_suffices) return record.needs.clear();
      if (any_suffices || !own.any_suffices)
        record.needs.insert(record.needs.end(), own.needs.begin(), own.needs.end());
    }
  });
}

void set_empty(UserStatus status) {
  status = Status();
  if (!status.is_ignored()) status.field(StatusField::error) = abi.success;
}

[[gnu::noinline]] void finish_uncommon(State& state, const Requests& requests, int index, UserStatus status) {
  RequestSlot* slot = requests.find(index);
  if (!slot || !slot->is_active()) return set_empty(status);
  if (slot->use == Use::generalized) return finish_generalized(state, requests, index, status);

  status = slot->work ? slot->work->status : Status();
  std::optional<Failure> failure;
  if (slot->work && slot->work->error()) failure.emplace(*slot->work->error());
  if (!slot->is_done())
    failure.emplace(Error(ErrorClass::proc_failed_pending,
                          "a possible sender has died; the receive goes on after MPIX_Comm_ack_failed"));
  if (failure) failure->owner = slot->owner;
  if (!slot->is_done()) throw Failure(*failure);
  if (requests.is_consumed() && slot->use == Use::started)
    slot->make_inactive();
  else if (requests.is_consumed())
    requests.remove(index);
  if (failure) throw Failure(*failure);
}

// For a request that is not pending: fills its status, frees it if the call does, and throws its error.
[[gnu::always_inline]] inline void finish(State& state, const Requests& requests, int index,
                                          RequestSlot* slot, UserStatus status) {
  const bool is_common = slot && slot->use == Use::plain && requests.is_consumed() &&
                         (!slot->work || slot->work->has_succeeded());
  if (!is_common && !(slot && requests.is_consumed() && slot->has_started_and_succeeded())) [[unlikely]]
    return finish_uncommon(state, requests, index, status);
  if (!status.is_ignored()) status = slot->work ? slot->work->status : Status();
  if (is_common) [[likely]]
    requests.remove(index);
  else
    slot->make_inactive();
}

// For the calls that complete several requests: puts each error in its status, and raises MPI_ERR_IN_STATUS
// at the end.
class StatusCollector {
 public:
  StatusCollector(State& state, const Requests& requests, UserStatus statuses)
      : state_(state), requests_(requests), statuses_(statuses) {}

  // Completes request `index` into the next status.
  [[gnu::always_inline]] void take(int index, RequestSlot* slot) {
    try {
      finish(state_, requests_, index, slot, statuses_[count_]);
      set_error(count_, abi.success);  // even if none fails, since programs written for MPICH read it
    } catch (const Failure& failure) {
      note(failure, index);
    }
    ++count_;
  }

  void leave_pending() { set_error(count_++, abi.err_pending); }
  bool needs_recovery() const { return needs_recovery_; }

  void raise_if_any_failed() const {
    if (first_) [[unlikely]]
      throw Failure(*first_);
  }

 private:
  void set_error(int position, int code) const {
    if (!statuses_.is_ignored()) statuses_[position].field(StatusField::error) = code;
  }

  [[gnu::cold, gnu::noinline]] void note(const Failure& failure, int index) {
    // A fatal error is raised at once, because the other requests might never complete.
    if (errors_end_job(state_, failure.owner.get())) throw failure;
    const int code = failure.code ? *failure.code : error_code_for(state_, failure);
    set_error(count_, code);
    needs_recovery_ = needs_recovery_ || failure.is_recoverable();
    if (first_) return;
    first_ = std::make_unique<Failure>(
        Error(ErrorClass::in_status, fmt::format("request {}: {}", index, failure.message())));
    first_->owner = failure.owner;
    first_->code = abi.err_in_status;
    first_->cause = code;
  }

  State& state_;
  const Requests& requests_;
  const UserStatus statuses_;
  int count_ = 0;
  bool needs_recovery_ = false;
  std::unique_ptr<Failure> first_;
};

// Returns the index of the first complete request, none_done or none_active.
int first_done(const Requests& requests) {
  int result = none_active;
  for (int i = 0; i < requests.size(); ++i) {
    const RequestSlot* slot = requests.find(i);
    if (!slot || !slot->is_active()) continue;
    if (!is_pending(slot)) return i;
    result = none_done;
  }
  return result;
}

int wait_for_any(State& state, const Requests& requests) {
  int found = none_done;
  state.progress().wait_until(awaited_requests(requests, true),
                              [&] { return (found = first_done(requests)) != none_done; });
  return found;
}

int test_for_any(State& state, const Requests& requests) {
  int found = none_done;
  state.progress().test([&] { return (found = first_done(requests)) != none_done; });
  return found;
}

void finish_any(State& state, const Requests& requests, int found, int& index, UserStatus status) {
  index = found >= 0 ? found : abi.undefined;
  if (found >= 0) finish(state, requests, found, requests.find(found), status);
  if (found == none_active) set_empty(status);
}

void finish_some(State& state, const Requests& requests, int found, int& count, std::span<int> indices,
                 UserStatus statuses) {
  count = found == none_active ? abi.undefined : 0;
  if (found < 0) return;
  StatusCollector collector(state, requests, statuses);
  for (int i = found; i < requests.size(); ++i) {
    RequestSlot* slot = requests.find(i);
    if (!slot || !slot->is_active() || is_pending(slot)) continue;
    indices[count++] = i;
    collector.take(i, slot);
  }
  collector.raise_if_any_failed();
}

}  // namespace

void wait(State& state, const Requests& request, UserStatus status) {
  RequestSlot* slot = request.find(0);
  if (is_pending(slot)) {
    state.progress().wait_until(*slot->work, [work = slot->work.get()] { return work->has_result(); });
    slot = request.find(0);
  }
  finish(state, request, 0, slot, status);
}

void waitany(State& state, const Requests& requests, int& index, UserStatus status) {
  finish_any(state, requests, wait_for_any(state, requests), index, status);
}

void waitall(State& state, const Requests& requests, UserStatus statuses) {
  const auto awaited = awaited_requests(requests, false);
  StatusCollector collector(state, requests, statuses);
  const Failures& failures = state.endpoint().failures;
  const bool only_frees = statuses.is_ignored() && requests.is_consumed();
  for (int i = 0; (i = only_frees ? requests.remove_finished(i) : i) < requests.size(); ++i) {
    RequestSlot* slot = requests.find(i);
    if (is_pending(slot)) {
      // A request that has its error already ends soon. Only a long wait looks at the later requests.
      state.progress().wait_until(awaited, [&, work = slot->work.get()] {
        return work->has_result() || (failures.any() && !work->error() &&
                                      (collector.needs_recovery() ||
                                       (!state.progress().waits().empty() && needs_recovery(requests))));
      });
      slot = requests.find(i);
    }
    is_pending(slot) ? collector.leave_pending() : collector.take(i, slot);
  }
  collector.raise_if_any_failed();
}

// Polls even if a request is already complete, so that a busy sender cannot starve the others.
void waitsome(State& state, const Requests& requests, int& count, std::span<int> indices,
              UserStatus statuses) {
  state.progress().poll();
  finish_some(state, requests, wait_for_any(state, requests), count, indices, statuses);
}

void test(State& state, const Requests& request, int& flag, UserStatus status) {
  const bool has_result = state.progress().test([&] { return !is_pending(request.find(0)); });
  flag = has_result && (!request.find(0) || request.find(0)->is_done());
  if (has_result) finish(state, request, 0, request.find(0), status);
}

void testany(State& state, const Requests& requests, int& index, int& flag, UserStatus status) {
  const int found = test_for_any(state, requests);
  flag = found != none_done;
  finish_any(state, requests, found, index, status);
}

void testall(State& state, const Requests& requests, int& flag, UserStatus statuses) {
  int settled = 0;
  const bool has_results = state.progress().test([&] {
    while (settled < requests.size() && !is_pending(requests.find(settled))) ++settled;
    return settled == requests.size() || (state.endpoint().failures.any() && needs_recovery(requests));
  });
  flag = has_results;
  for (int i = 0; flag && state.endpoint().failures.any() && i < requests.size(); ++i)
    flag = !requests.find(i) || requests.find(i)->is_done();
  if (has_results) waitall(state, requests, statuses);
}

void testsome(State& state, const Requests& requests, int& count, std::span<int> indices,
              UserStatus statuses) {
  state.progress().poll();
  finish_some(state, requests, test_for_any(state, requests), count, indices, statuses);
}

}  // namespace weft::api::calls
