#include "transport/verbs/transfers.hpp"

#include <cmath>

namespace weft::verbs {

// Up to this, a copy costs less than a registration.
constexpr Size most_copied = 16 * KiB;

void Transfers::add(bool is_write, MutableBytes local, std::uint64_t remote, const RemoteKey& key,
                    Completion& done) {
  RdmaTransfer& transfer = all_.emplace_back();
  transfer.owner = this;
  transfer.position = std::prev(all_.end());
  transfer.is_write = is_write;
  transfer.rest = local;
  transfer.next_lane = count_++;
  for (Lane& lane : lanes_) lane.speed.age(std::ssize(local));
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
  return lane.may_carry() && key_for_rail(transfer.key, lane.path.remote_port);
}

// Each lane's share of all unfinished bytes follows its speed. A slow lane whose share is less than a stripe
// gets nothing, and the others make up for it.
bool Transfers::start_piece(RdmaTransfer& transfer) {
  const auto is_ready = [&](const Lane& lane) { return lane.is_in_use && can_carry(lane, transfer); };
  Size unfinished = std::ssize(transfer.rest);
  double fastest = 0, weights = 0;
  for (const Lane& lane : lanes_) {
    if (!is_ready(lane)) continue;
    unfinished += lane.bytes_in_flight();
    fastest = std::max(fastest, lane.speed.rate());
  }
  for (const Lane& lane : lanes_) weights += is_ready(lane) ? lane.speed.weight(fastest) : 0;

  for (std::size_t tries = 0; tries < lanes_.size(); ++tries) {
    Lane& lane = lanes_[transfer.next_lane++ % lanes_.size()];
    if (!is_ready(lane)) continue;
    const double weight = lane.speed.weight(fastest);
    const Size share = Size(std::ceil(double(unfinished) * weight / weights)) - lane.bytes_in_flight();
    const Size room = weight < weights ? lane.speed.window(fastest) - lane.bytes_in_flight() : largest_piece;
    if (room <= 0 || share < (weight < 1 ? least_stripe : -least_stripe)) continue;
    const Size most = std::clamp(std::min(share, room), least_stripe, largest_piece);
    if (start_piece_on(lane, transfer, most)) return true;
  }
  return false;
}

bool Transfers::start_piece_on(Lane& lane, RdmaTransfer& transfer, Size most) {
  const Rail& rail = lane.rail;
  if (rail.bytes_in_flight >= rail.in_flight_limit.part() &&
      rail.bytes_in_flight >= rail.in_flight_limit.at(shared_.context.scheduler().now()))
    return false;
  const QueuePair& pair = *lane.open_pair();
  Piece piece{.is_write = transfer.is_write,
              .local = transfer.rest.data(),
              .size = std::min({std::ssize(transfer.rest), most, pair.largest_request()}),
              .remote = transfer.remote,
              .remote_key = key_for_rail(transfer.key, lane.path.remote_port).value_or(0)};
  if (transfer.region && transfer.region->on_rail[lane.path.local_port])
    piece.local_key = transfer.region->on_rail[lane.path.local_port]->lkey;
  else
    piece.size = std::min(piece.size, rail.budget.frame_size);
  if (!lane.start_piece(piece, transfer)) return false;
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
