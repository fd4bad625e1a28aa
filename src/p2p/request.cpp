#include "p2p/request.hpp"

namespace weft {
namespace {

class Deleter final : public Request::Listener {
  void on_done(Request& request) override { delete &request; }
};

constinit Deleter deleter;  // holds no state, so all processes can share it

}  // namespace

void Request::abandon(std::unique_ptr<Request> request) {
  if (request && !request->is_done()) request.release()->notify(deleter);
}

void Request::set_error(const Error& error) noexcept {
  if (!error_) error_ = copy_of(error);
}

const Error& out_of_memory() noexcept {
  static const Error error(ErrorClass::no_mem, "out of memory");  // short enough to be stored inline
  return error;
}

void DeleteError::operator()(const Error* error) const noexcept {
  if (error != &out_of_memory()) delete error;
}

ErrorPtr copy_of(const Error& error) noexcept {
  try {
    return ErrorPtr(new Error(error));
  } catch (const std::bad_alloc&) {
    return ErrorPtr(&out_of_memory());
  }
}

}  // namespace weft
