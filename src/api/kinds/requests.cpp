#include "api/kinds/requests.hpp"

namespace weft::api {

RequestPtr completed_request(State& state, const Status& status) {
  struct Completed final : Request {
    void describe(WaitRecord&) const override {}
  };
  RequestPtr request(new (state.endpoint().pool) Completed);
  request->status = status;
  request->complete();
  return request;
}

void Requests::reject(int index) const {
  const std::string name = length_ > 1 ? fmt::format("{}[{}]", array_.name, index) : array_.name;
  reject_handle(HandleKind::request, name.c_str(), handle(index));
}

template <class Stored>
int Requests::remove_finished(int first) const {
  RequestTable& table = table_;
  const HandleEncoding encoding{abi.request_null, 0, sizeof(Stored)};
  const Handle complete = table.complete();
  void* const array = const_cast<void*>(array_.value);
  int index = first;
  for (const int length = length_; index < length; ++index) {
    const Handle given = encoding.read(array, index);
    if (given != complete) {
      RequestSlot* slot = table.find(given);
      if (!slot) break;
      if (slot->use != RequestSlot::Use::plain || !slot->work) {
        if (!slot->has_started_and_succeeded()) break;
        slot->make_inactive();
        continue;
      }
      if (!slot->work->has_succeeded()) break;
      table.remove(given);
    }
    encoding.write(array, index, encoding.null);
  }
  return index;
}

int Requests::remove_finished(int first) const {
  return abi.encoding(HandleKind::request).width == sizeof(int) ? remove_finished<int>(first)
                                                                : remove_finished<void*>(first);
}

}  // namespace weft::api
