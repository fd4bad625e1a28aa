#include "io/access.hpp"

#include <cassert>
#include <utility>

namespace weft::io {

Size Access::measure() {
  amount_.stored = user_.size();
  if (view->representation) amount_ = view->representation->measure(*user_.type, user_.count);
  return view->etypes_in(amount_.stored);
}

void Access::place_at(Size offset) {
  FileRegion placed = view->region(offset, amount_.stored);
  data = user_;
  if (view->representation && amount_.stored > 0) {
    converted_.resize(amount_.stored);
    if (is_write()) view->representation->encode(user_, converted_.data(), amount_);
    data = Buffer::of_bytes(converted_.data(), amount_.stored);
  }
  region = std::move(placed);
}

Size Access::finish(Size stored_bytes) {
  assert(stored_bytes <= amount_.stored);
  if (!view->representation) return stored_bytes;
  const Representation::Amount whole = view->representation->measure(*user_.type, user_.count, stored_bytes);
  if (!is_write() && whole.elements > 0) view->representation->decode(converted_.data(), user_, whole);
  return whole.native;
}

}  // namespace weft::io
