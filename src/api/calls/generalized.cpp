// Generalized requests: operations that the program carries out and completes by itself.

#include "api/calls/helpers.hpp"

namespace weft::api::calls {
namespace {

struct GeneralizedRequest final : Request {
  explicit GeneralizedRequest(RequestFunctions given) : functions(std::move(given)) {}
  void describe(WaitRecord&) const override {}

  const RequestFunctions functions;
  bool is_freed = false;  // by MPI_Request_free, before MPI_Grequest_complete
};

GeneralizedRequest& generalized_at(const Requests& requests, int index = 0) {
  const RequestSlot& slot = requests.at(index);
  if (slot.use != RequestSlot::Use::generalized)
    fail(ErrorClass::request, "request is not a generalized one");
  return static_cast<GeneralizedRequest&>(*slot.work);
}

int query(State& state, const GeneralizedRequest& request, UserStatus status) {
  // The function needs a status even if the caller wants none, and must not set the caller's MPI_ERROR.
  alignas(Size) std::array<int, 8> words{};
  const UserStatus own(words.data());
  own = Status();
  const int code = state.call_user([&] { return request.functions.query(own); });
  if (status.is_ignored()) return code;
  own.field(StatusField::error) = status.field(StatusField::error);
  std::copy_n(words.data(), abi.status.size, status.words());
  return code;
}

// The request is gone afterwards, even if the function throws.
int release(State& state, const GeneralizedRequest& request, Handle handle) {
  try {
    const int code = state.call_user(request.functions.free);
    state.requests.remove(handle);
    return code;
  } catch (const std::exception&) {
    state.requests.remove(handle);
    throw;
  }
}

}  // namespace

void finish_generalized(State& state, const Requests& requests, int index, UserStatus status) {
  const GeneralizedRequest& request = generalized_at(requests, index);
  int queried = abi.success, freed = abi.success;
  std::exception_ptr thrown;
  try {
    queried = query(state, request, status);
  } catch (const std::exception&) {
    thrown = std::current_exception();
  }
  if (requests.is_consumed()) {
    const Handle handle = requests.handle(index);
    requests.set_null(index);
    freed = release(state, request, handle);
  }
  if (thrown) std::rethrow_exception(thrown);
  check_user_code(queried, "request's query function");
  check_user_code(freed, "request's free function");
}

void cancel_generalized(State& state, const Requests& request) {
  const GeneralizedRequest& generalized = generalized_at(request);
  const bool is_complete = generalized.is_done();
  check_user_code(state.call_user([&] { return generalized.functions.cancel(is_complete); }),
                  "request's cancel function");
}

void free_generalized(State& state, const Requests& request) {
  GeneralizedRequest& generalized = generalized_at(request);
  const Handle handle = request.handle(0);
  request.set_null(0);
  generalized.is_freed = true;
  if (generalized.is_done()) check_user_code(release(state, generalized, handle), "request's free function");
}

void grequest_start(State& state, const RequestFunctions& functions, OutRequest request) {
  RequestPtr work(new (state.endpoint().pool) GeneralizedRequest(functions));
  request.add(RequestSlot::Use::generalized).work = std::move(work);
}

void grequest_complete(State& state, const Requests& request) {
  GeneralizedRequest& generalized = generalized_at(request);
  if (generalized.is_done()) fail(ErrorClass::request, "request is complete already");
  generalized.complete();
  if (generalized.is_freed)
    check_user_code(release(state, generalized, request.handle(0)), "request's free function");
}

}  // namespace weft::api::calls
