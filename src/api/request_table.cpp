#include "api/request_table.hpp"

namespace weft::api {

RequestTable::RequestTable() : first_(abi.encoding(HandleKind::request).first), slots_(1) {
  slots_.front().use = RequestSlot::Use::plain;
}

void RequestTable::grow() {
  if (slots_.size() == max_handles) reject_out_of_handles();
  slots_.emplace_back();
  first_unused_ = static_cast<std::uint32_t>(slots_.size() - 1);
}

}  // namespace weft::api
