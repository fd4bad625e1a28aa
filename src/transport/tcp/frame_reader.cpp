#include "transport/tcp/frame.hpp"

#include <cassert>
#include <cstring>

namespace weft::tcp {
namespace {

std::size_t move_front(Bytes& from, MutableBytes into) {
  const std::size_t count = std::min(from.size(), into.size());
  std::memcpy(into.data(), from.data(), count);
  from = from.subspan(count);
  return count;
}

}  // namespace

// A receive may have been posted since the payload began to arrive. Then only that beginning is copied twice.
MutableBytes FrameReader::unfilled(Receiver& receiver) {
  std::byte* destination = spill_ ? receiver.receive_buffer(frame_) : nullptr;
  if (!destination) return unfilled_;
  std::copy(payload_.data(), unfilled_.data(), destination);
  spill_.reset();
  payload_ = {destination, frame_.size};
  return unfilled_ = payload_.last(unfilled_.size());
}

void FrameReader::filled(std::size_t count, Receiver& receiver) {
  assert(count > 0 && count <= unfilled_.size());
  unfilled_ = unfilled_.subspan(count);
  if (!unfilled_.empty()) return;
  receiver.on_frame(frame_, payload_);
  spill_.reset();
}

bool FrameReader::feed(Bytes bytes, Receiver& receiver) {
  while (!bytes.empty()) {
    if (!unfilled_.empty()) {
      filled(move_front(bytes, unfilled_), receiver);
      continue;
    }
    frame_bytes_ += move_front(bytes, mutable_bytes_at(&frame_, sizeof frame_).subspan(frame_bytes_));
    if (frame_bytes_ < sizeof frame_) break;
    frame_bytes_ = 0;
    if (!frame_.is_valid()) return false;
    bytes = begin_payload(bytes, receiver);
  }
  return true;
}

// Returns what is left of `bytes`.
Bytes FrameReader::begin_payload(Bytes bytes, Receiver& receiver) {
  const bool is_whole = bytes.size() >= frame_.size;
  const bool is_zero_copy = frame_.kind == Frame::Kind::zero_copy && frame_.size > 0;
  std::byte* destination = is_zero_copy || !is_whole ? receiver.receive_buffer(frame_) : nullptr;
  if (!destination && is_whole) {
    receiver.on_frame(frame_, bytes.first(frame_.size));
    return bytes.subspan(frame_.size);
  }
  if (!destination) {
    spill_ = std::make_unique_for_overwrite<std::byte[]>(frame_.size);
    destination = spill_.get();
  }
  unfilled_ = payload_ = {destination, frame_.size};
  return bytes;
}

}  // namespace weft::tcp
