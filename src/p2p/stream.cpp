#include "p2p/stream.hpp"

namespace weft {

Sent Stream::push(Link& link) {
  const Size most = sizes_.is_alone ? link.limits.zero_copy_alone : link.limits.zero_copy;
  while (next_ < end_) {
    const Size left = end_ - next_;
    const auto in_place = link.limits.zero_copy > 0 && left >= sizes_.zero_copy_min
                              ? data_.host_bytes(next_, std::min(left, most))
                              : std::nullopt;
    const Size size = in_place ? std::ssize(*in_place) : std::min(left, sizes_.fragment);
    const Sent sent = in_place ? link.try_send_zero_copy(header_at(next_), *in_place, *this)
                               : send_packed(link, header_at(next_), data_, next_, size);
    if (sent != Sent::yes) return sent;
    zero_copy_fragments_ += in_place.has_value();
    next_ += size;
  }
  return Sent::yes;
}

void Stream::on_dequeued(const Error* failure) {
  is_dequeued_ = true;
  failure_ = failure;
  end_if_done();
}

void Stream::on_transferred(bool success) {
  --zero_copy_fragments_;
  has_lost_fragment_ |= !success;
  end_if_done();
}

void Stream::end_if_done() {
  if (is_dequeued_ && zero_copy_fragments_ == 0) on_end(failure_, !failure_ && !has_lost_fragment_);
}

}  // namespace weft
