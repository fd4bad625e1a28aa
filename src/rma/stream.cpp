#include "rma/stream.hpp"

#include <algorithm>

namespace weft::rma {

Sent Stream::push(Link& link) {
  while (!rest_.empty()) {
    const auto left = static_cast<Size>(rest_.size());
    const bool lends = link.limits.zero_copy > 0 && left > link.limits.message;
    const Bytes piece = rest_.first(std::min(left, lends ? link.limits.zero_copy : link.limits.message));
    const Header header = to_header(order_);
    const Sent sent = lends ? link.try_send_zero_copy(header, piece, *this) : link.try_send(header, piece);
    if (sent != Sent::yes) return sent;
    if (lends) ++holds_;
    if (order_.action == Action::put) order_.address += piece.size();
    rest_ = rest_.subspan(piece.size());
  }
  return Sent::yes;
}

void Stream::on_dequeued(const Error* failure) {
  failure_ = failure;
  on_transferred(true);
}

// A lent piece fails only with its link, and that failure is reported by itself.
void Stream::on_transferred(bool /*success*/) {
  if (--holds_ == 0) on_end(failure_);
}

}  // namespace weft::rma
