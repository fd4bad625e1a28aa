#include "coll/board.hpp"

#include <new>
#include <utility>

#include "coll/algorithms.hpp"
#include "coll/bracketing.hpp"

namespace weft::coll {
namespace {

// A board is only a short cut. A process that has run out of mappings does without.
template <class Attempt>
bool succeeds(const Attempt& attempt) {
  try {
    attempt();
    return true;
  } catch (const Error&) {
    return false;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace

// The lines come first, then one that counts the ranks that have left, two to trade and each rank's echo.
// Trays and benches follow.
Size Board::trays_offset(int ranks) {
  return round_up((Size{ranks} * (depth + 1) + 3) * Size{sizeof(Line)}, 4 * KiB);
}

Steps Board::set_up(Context here, CollectiveTeam& team) {
  NodeMemory& memory = *team.endpoint.node_memory;
  SharedBlock block;
  // A call that goes on after a mismatch may take different numbers of steps on different ranks. Messages are
  // tagged with their call, so with them the later calls stay right.
  const bool is_wanted = team.endpoint.settings.coll_mismatch == "error";
  if (here.rank == 0 && is_wanted)
    succeeds([&] { block = memory.allocate(trays_offset(here.size) + here.size * bytes_per_rank); });
  co_await broadcast(here, Buffer::of(block), 0);
  if (block.size == 0) co_return;

  std::unique_ptr<Board> board;
  // Ranks of different jobs need not agree on whether the node is oversubscribed.
  struct {
    std::uint8_t has_board, is_oversubscribed;
  } all{is_wanted && succeeds([&] { board = std::make_unique<Board>(team, here.team, block); }),
        team.endpoint.progress.is_oversubscribed()};
  const Buffer vote = Buffer::of(all);
  co_await allreduce(here, vote, vote, Operation::predefined(OpId::band));
  if (all.has_board) {
    board->is_oversubscribed_ = all.is_oversubscribed;
    board->is_in_use_ = true;
    team.set_board(std::move(board));
  } else if (here.rank == 0) {
    memory.discard(block);
  }
}

Board::Board(CollectiveTeam& team, const CollectiveTeam& here, const SharedBlock& block)
    : rank(here.rank),
      size(here.size()),
      team_(team),
      here_(here),
      memory_(*team.endpoint.node_memory),
      block_(block),
      mapping_(memory_.map(block)),
      lines_(reinterpret_cast<Line*>(mapping_.data())),
      trays_(mapping_.data() + trays_offset(size)),
      spares_(new std::byte[Combination::spares_for(size) * tray_capacity]) {
  for (int other = 0; other < size; ++other)
    if (other != rank) others_.push_back(memory_.local_index_of(here.group->at(other)).value());
}

// Ranks free a communicator without waiting for each other, so the last to leave gives the pages back.
Board::~Board() {
  if (is_in_use_ && word(0).fetch_add(1, std::memory_order_acq_rel) + 1 == static_cast<Step>(size))
    memory_.discard(block_);
}

void Board::report_block(int poster, Size sent, Size capacity) const {
  try {
    on_other_block_size({team_, here_, poster}, *turn_, sent, capacity);
  } catch (...) {
    turn_->defer_exception();
  }
}

std::byte* Board::open_tray(Size bytes) {
  const Size position = ring_.next(bytes, tray_of_step(all_reached_));
  if (!TrayRing::is_free(position, bytes, tray_of_step(all_reached_))) await_laggards();
  ring_.take(position, bytes);
  tray_of_step(step_ + 1) = position;
  return trays_of(rank) + TrayRing::offset_of(position);
}

void Board::fill_tray(std::byte* tray, const std::byte* from, Size bytes) {
  is_far_ = distance_.is_far_for(bytes, echo_of((rank + size / 2) % size), team_.endpoint.scheduler);
  os::copy_to_shared(tray, from, bytes, os::stores_for(bytes, is_far_));
}

// Frees half of the lines and half of the ring, so that a run of broadcasts looks only every few steps.
void Board::await_laggards() {
  Step wanted = all_reached_;
  while (wanted != step_ &&
         (step_ - wanted >= depth / 2 || ring_.end() - tray_of_step(wanted) > TrayRing::capacity / 2))
    ++wanted;
  wait_for_posts(0, size, wanted);
  all_reached_ = wanted;
}

void Board::describe(WaitRecord& record) const {
  for (int poster = awaited_.first; poster < awaited_.end; ++poster)
    if (!has_posted(poster, awaited_.step))
      record.needs.push_back({Need::Kind::arrival, &here_, poster, turn_->tag});
}

}  // namespace weft::coll
