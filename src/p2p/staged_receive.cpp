#include "p2p/staged_receive.hpp"

namespace weft {

StagedReceive::StagedReceive(Peers& peers, Peer& from, const Rts& rts, const Buffer& into, Size size,
                             std::function<void()> on_stored)
    : peers_(peers),
      peer_(from),
      rts_(rts),
      into_(into),
      end_(rts.prefix + size),
      on_stored_(std::move(on_stored)) {
  gpu::Context::of(into_).slots(gpu::Direction::in).request(*this);
}

// A CTS names the address of the message's first byte, which for a later piece lies before its slot.
void StagedReceive::on_slot(gpu::Slots::Slot slot) {
  const Size size = std::min(gpu::piece_size(rts_.size), end_ - next_);
  Piece& piece = pieces_.emplace_back(*this, std::move(slot), std::exchange(next_, next_ + size), size);
  if (peer_.link.limits.prefers_direct(size))
    peers_.try_or_lose(peer_, [&] {
      piece.key = peer_.transport.expose(mutable_bytes_at(piece.slot.get(), gpu::slot_size));
    });
  Cts cts{piece.offset, 0, {}};
  if (piece.key) cts.memory = {reinterpret_cast<std::uintptr_t>(piece.slot.get()) - piece.offset, *piece.key};
  if (peer_.failure) withdraw(piece);
  peers_.send(peer_, control(MessageKind::cts, rts_.id, size), payload_of(cts));
  if (next_ < end_) gpu::Context::of(into_).slots(gpu::Direction::in).request(*this);
}

StagedReceive::Piece* StagedReceive::piece_with(Size offset, Size size) {
  const auto found = std::ranges::find_if(pieces_, [&](const Piece& piece) {
    return offset >= piece.offset && offset < piece.offset + piece.size;
  });
  if (found == pieces_.end() && peer_.failure) return nullptr;
  if (found == pieces_.end() || size > found->missing) reject_message("data that was not asked for");
  check_range(found->size, offset - found->offset, size);
  return &*found;
}

std::byte* StagedReceive::receive_buffer(Size offset, Size size) {
  const Piece* piece = piece_with(offset, size);
  return piece ? piece->slot.get() + (offset - piece->offset) : nullptr;
}

void StagedReceive::on_fragment(Size offset, Bytes payload) {
  std::byte* place = receive_buffer(offset, std::ssize(payload));
  if (place && place != payload.data()) std::memcpy(place, payload.data(), payload.size());
  on_written(offset, std::ssize(payload));
}

void StagedReceive::on_written(Size offset, Size size) {
  Piece* piece = piece_with(offset, size);
  if (!piece || size == 0 || (piece->missing -= size) > 0) return;
  withdraw(*piece);
  gpu::Context::of(into_).start(gpu::Direction::in, into_, piece->offset,
                                reinterpret_cast<std::uintptr_t>(piece->slot.get()), piece->size, *piece);
}

void StagedReceive::Piece::on_transferred(bool) {
  const std::function<void()> on_stored = owner.on_stored_;
  owner.pieces_.remove_if([this](const Piece& piece) { return &piece == this; });
  on_stored();
}

void StagedReceive::give_up(bool awaits_writes) {
  if (is_linked()) unlink();
  next_ = end_;
  pieces_.remove_if([&](Piece& piece) {
    if (piece.missing == 0 || (awaits_writes && piece.key)) return false;
    withdraw(piece);
    return true;
  });
}

void StagedReceive::withdraw(Piece& piece) {
  if (piece.key) peer_.transport.withdraw(*std::exchange(piece.key, std::nullopt));
}

}  // namespace weft
