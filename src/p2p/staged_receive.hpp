// Receives a rendezvous message into GPU memory by way of the host. Each piece has a pinned slot and a CTS of
// its own, and is copied to the GPU while the next ones arrive.
#pragma once

#include <functional>
#include <list>

#include "gpu/context.hpp"
#include "p2p/peers.hpp"
#include "p2p/wire.hpp"

namespace weft {

class StagedReceive final : gpu::Slots::Waiter {
 public:
  // Asks for the `size` bytes behind the prefix. `on_stored` is called after each copy, and may delete this
  // object.
  StagedReceive(Peers& peers, Peer& from, const Rts& rts, const Buffer& into, Size size,
                std::function<void()> on_stored);

  // Where a fragment belongs. Null if its piece has been given up.
  std::byte* receive_buffer(Size offset, Size size);
  void on_fragment(Size offset, Bytes payload);
  void on_written(Size offset, Size size);

  // Asks for no more, and waits only for the copies under way. With `awaits_writes`, it also waits for the
  // pieces that the sender may be writing into.
  void give_up(bool awaits_writes);
  bool is_done() const { return next_ == end_ && pieces_.empty(); }

 private:
  struct Piece final : Completion {
    Piece(StagedReceive& receive, gpu::Slots::Slot memory, Size first, Size bytes)
        : owner(receive), slot(std::move(memory)), offset(first), size(bytes), missing(bytes) {}
    void on_transferred(bool) override;

    StagedReceive& owner;
    const gpu::Slots::Slot slot;
    const Size offset, size;
    Size missing;
    std::optional<RemoteKey> key;  // while the slot is exposed
  };

  void on_slot(gpu::Slots::Slot slot) override;
  Piece* piece_with(Size offset, Size size);
  void withdraw(Piece& piece);

  Peers& peers_;
  Peer& peer_;
  const Rts& rts_;
  const Buffer& into_;
  const Size end_;
  const std::function<void()> on_stored_;
  Size next_ = rts_.prefix;  // the first byte that has not been asked for
  std::list<Piece> pieces_;
};

}  // namespace weft
