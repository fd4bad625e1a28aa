#include "transport/verbs/transfers.hpp"

#include <algorithm>
#include <cassert>

namespace weft::verbs {
namespace {

// Long requests hold up the messages behind them, and run out of retries on a busy fabric.
constexpr Size largest_piece = 256 * KiB;
// Below this, a second rail costs more than it gains.
constexpr Size least_stripe = 32 * KiB;
// Up to this, a copy costs less than a registration.
constexpr Size most_copied = 16 * KiB;

}  // namespace

void Transfers::add(bool is_write, MutableBytes local, std::uint64_t remote, const RemoteKey& key,
                    Completion& done) {
  RdmaTransfer& transfer = all_.emplace_back();
  transfer.owner = this;
  transfer.position = std::prev(all_.end());
  transfer.is_write = is_write;
  transfer.rest = local;
  transfer.stripe = std::clamp(divide_up(std::ssize(local), std::ssize(lanes_)), least_stripe, largest_piece);
  transfer.remote = remote;
  transfer.key = key;
  transfer.done = &done;
  if (std::ssize(local) > most_copied) transfer.region = shared_.registrations.acquire(local);
  if (transfer.region && !is_write && !transfer.region->is_writable) transfer.region = nullptr;
  waiting_.push_back(transfer);
}

bool Transfers::start_pieces() {
  const PostBatch::Hold hold(shared_.batch);
  while (!waiting_.empty()) {
    RdmaTransfer& transfer = waiting_.front();
    const auto carries = [&](const Lane& lane) { return can_carry(lane, transfer); };
    transfer.has_failed |= std::none_of(lanes_.begin(), lanes_.end(), carries);
    while (!transfer.has_failed && !transfer.rest.empty())
      if (!start_piece(transfer)) return false;
    transfer.unlink();
    if (transfer.pieces_in_flight == 0) ended_.push_back(transfer);
  }
  return true;
}

bool Transfers::can_carry(const Lane& lane, const RdmaTransfer& transfer) const {
  return !lane.is_dead() && key_for_rail(transfer.key, lane.path.remote_port);
}

bool Transfers::start_piece(RdmaTransfer& transfer) {
  for (std::size_t tries = 0; tries < lanes_.size(); ++tries) {
    Lane& lane = lanes_[next_lane_++ % lanes_.size()];
    if (lane.open_pair() && can_carry(lane, transfer) && start_piece_on(lane, transfer)) return true;
  }
  return false;
}

bool Transfers::start_piece_on(Lane& lane, RdmaTransfer& transfer) {
  if (lane.rail.bytes_in_flight >= shared_.most_in_flight) return false;
  QueuePair& pair = *lane.open_pair();
  Piece piece{.is_write = transfer.is_write,
              .local = transfer.rest.data(),
              .size = std::min({std::ssize(transfer.rest), transfer.stripe, pair.largest_request()}),
              .remote = transfer.remote,
              .remote_key = key_for_rail(transfer.key, lane.path.remote_port).value_or(0)};
  if (transfer.region && transfer.region->on_rail[lane.path.local_port])
    piece.local_key = transfer.region->on_rail[lane.path.local_port]->lkey;
  else
    piece.size = std::min(piece.size, lane.rail.budget.frame_size);
  if (!pair.start(piece, transfer)) return false;
  ++transfer.pieces_in_flight;
  transfer.rest = transfer.rest.subspan(piece.size);
  transfer.remote += piece.size;
  return true;
}

// One piece has ended. If it failed, so does the whole transfer, and the caller sends the data in messages.
void Transfers::RdmaTransfer::on_transferred(bool success) {
  assert(pieces_in_flight > 0);
  has_failed |= !success;
  if (--pieces_in_flight == 0 && !is_linked()) owner->ended_.push_back(*this);
}

void Transfers::report() {
  while (!ended_.empty()) {
    const RdmaTransfer& transfer = ended_.pop_front();
    Completion& done = *transfer.done;
    const bool success = !transfer.has_failed;
    all_.erase(transfer.position);
    done.on_transferred(success);
  }
}

}  // namespace weft::verbs
