// Starting, cancelling and freeing requests; and the fields of a status.
#include "api/calls/helpers.hpp"

namespace weft::api::calls {
namespace {

using Use = RequestSlot::Use;

// Keeps a persistent request that was freed while active, because its operation may still use the Persistent.
class FreedPersistent final : public Request::Listener {
 public:
  static void adopt(RequestSlot& slot) {
    Request& work = *slot.work;
    work.notify(*new FreedPersistent(slot));
  }

 private:
  explicit FreedPersistent(RequestSlot& slot)
      : owner_(slot.owner), persistent_(std::move(slot.persistent)), work_(std::move(slot.work)) {}

  void on_done(Request&) override { delete this; }

  Ref<NamedObject> owner_;
  std::unique_ptr<Persistent> persistent_;
  RequestPtr work_;
};

[[gnu::always_inline]] inline void start(const Requests& requests, int index, RequestSlot& slot) {
  if (!slot.persistent) fail(ErrorClass::request, "request {} is not persistent", index);
  if (slot.is_active()) fail(ErrorClass::request, "request {} is still active; complete it first", index);
  RequestPtr work = slot.persistent->start(std::move(slot.work));
  RequestSlot& started = requests.at(index);
  started.work = std::move(work);
  started.use = Use::started;
}

}  // namespace

// The standard leaves the order open. Receives go last, so that they are posted while the sends' data is on
// its way.
void startall(State& state, const Requests& requests) {
  state.endpoint().progress_thread.expect_work();
  for (const bool receives : {false, true}) {
    for (int i = 0; i < requests.size(); ++i) {
      RequestSlot& slot = requests.at(i);
      if ((slot.persistent && slot.persistent->is_receive) != receives) continue;
      if (slot.owner)
        with_errhandler_of(*slot.owner, [&] { start(requests, i, slot); });
      else
        start(requests, i, slot);
    }
  }
}

void cancel(State& state, const Requests& request) {
  const RequestSlot& slot = request.at(0);
  if (slot.use == Use::generalized) return cancel_generalized(state, request);
  if (!slot.is_done()) slot.work->cancel();
  // Cancelling a send takes a request and a reply, so poll twice: programs expect a send to self to be
  // cancelled at once.
  for (int message = 0; message < 2 && !request.at(0).is_done(); ++message) state.progress().poll();
}

void request_free(State& state, const Requests& request) {
  RequestSlot& slot = request.at(0);
  if (slot.use == Use::generalized) return free_generalized(state, request);
  if (slot.persistent && !slot.is_done()) FreedPersistent::adopt(slot);
  Request::abandon(std::move(slot.work));
  slot.persistent = nullptr;
  request.remove(0);
}

void test_cancelled(State&, UserStatus status, int& flag) { flag = status.is_cancelled(); }
void status_set_cancelled(State&, UserStatus status, bool flag) { status.set_cancelled(flag); }
void status_get(State&, StatusField field, UserStatus status, int& value) { value = status.field(field); }
void status_set(State&, StatusField field, UserStatus status, int value) { status.field(field) = value; }

}  // namespace weft::api::calls
