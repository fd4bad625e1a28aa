// Broadcast, gather, scatter, allgather and all-to-all on a board.
#include <algorithm>

#include "coll/on_board.hpp"

namespace weft::coll {
namespace {

// Posts the next tray of the first `bytes` of `data`, from `offset` on. The total is all that is left to
// send.
void post_from(Board& board, const Buffer& data, Size bytes, Size offset) {
  const Size left = std::max<Size>(bytes - offset, 0), part = std::min(left, Board::tray_capacity);
  board.pack(board.open(part), data, std::min(offset, bytes), part);
  board.post(left);
}

// Tells the readers of a block that is too large to be posted.
void post_size_only(Board& board, Size bytes) {
  board.open(0);
  board.post(bytes);
}

// The reading side of post_from.
void copy_from(const Board& board, int poster, const Buffer& into, Size offset) {
  const Size part = std::min(board.total_of(poster), Board::tray_capacity);
  const auto reading = board.reading(poster, part);
  if (const Size fitting = std::min(part, into.size() - offset); fitting > 0)
    into.copy_in(offset, board.read(poster, part), fitting);
}

// The size of each block in a post of one block for each other rank. A correct program needs no division.
Size size_of_each(const Board& board, int poster, Size expected) {
  const Size total = board.total_of(poster);
  return total == expected * (board.size - 1) ? expected : total / (board.size - 1);
}

}  // namespace

// The root fills trays while the others empty them.
Size board_broadcast(Board& board, const Buffer& data, Size bytes, int root, Size largest) {
  Size offset = 0;
  do {
    if (board.rank != root) {
      board.post_nothing();
      board.await_one(root);
      if (offset == 0) bytes = board.total_of(root);
      if (bytes > largest) break;
      if (offset == 0) board.accept(root, bytes, data.size());
      copy_from(board, root, data, offset);
    } else if (bytes <= largest) {
      post_from(board, data, bytes, offset);
    } else {
      post_size_only(board, bytes);
      break;
    }
    offset += Board::tray_capacity;
  } while (offset < bytes);
  return bytes;
}

bool board_allgather(Board& board, const Buffer& own, const Blocks& blocks, Size largest) {
  if (own.size() > largest) {
    post_size_only(board, own.size());
    return false;
  }
  for (Size offset = 0;; offset += Board::tray_capacity) {
    post_from(board, own, own.size(), offset);
    if (offset == 0) board.copy_own(own, blocks[board.rank]);
    board.await_all();
    Size most_left = own.size() - offset;
    for (int from = 0; from < board.size; ++from) {
      if (from == board.rank) continue;
      const Size left = board.total_of(from);
      if (left > largest) return false;
      const Buffer block = blocks[from];
      if (offset == 0) board.accept(from, left, block.size());
      copy_from(board, from, block, offset);
      most_left = std::max(most_left, left);
    }
    if (most_left <= Board::tray_capacity) return true;
  }
}

bool gather_small_blocks(Board& board, const Buffer& own, const Blocks& blocks, Size largest, int root) {
  if (board.rank != root) {
    if (own.size() <= largest)
      post_from(board, own, own.size(), 0);
    else
      post_size_only(board, own.size());
    return own.size() > largest;
  }
  board.post_nothing();
  board.await_all();
  bool has_large = false;
  for (int from = 0; from < board.size; ++from) {
    if (from == root) continue;
    const Size sent = board.total_of(from);
    has_large = has_large || sent > largest;
    if (sent > largest) continue;
    const Buffer block = blocks[from];
    board.accept(from, sent, block.size());
    copy_from(board, from, block, 0);
  }
  return has_large;
}

// Each step has the blocks of as many ranks as a tray holds, from the one after the root on. Every rank reads
// the total of the first step, which is that of all steps.
bool board_scatter(Board& board, const Buffer& first_block, const Buffer& own, Size largest, int root) {
  const int others = board.size - 1;
  if (board.rank != root) {
    board.post_nothing();
    board.await_one(root);
  }
  const Size each = board.rank == root ? first_block.size() : size_of_each(board, root, own.size());
  if (each > largest) {
    if (board.rank == root) post_size_only(board, each * others);
    return false;
  }
  const int most =
      each * others <= Board::tray_capacity ? others : static_cast<int>(Board::tray_capacity / each);
  const Blocks blocks = Blocks::uniform(first_block);
  for (int first = 0; first < others; first += most) {
    const int count = std::min(most, others - first);
    if (board.rank == root) {
      std::byte* room = board.open(count * each);
      for (int index = 0; index < count; ++index)
        board.pack(room + index * each, blocks[board.after(root, first + index)], 0, each);
      board.post((others - first) * each);
      continue;
    }
    if (first > 0) board.post_nothing();
    const int index = board.place_after(root, board.rank) - first;
    if (index < 0 || index >= count) continue;
    if (first > 0) board.await_one(root);
    const auto reading = board.reading(root, count * each);
    own.copy_in(0, board.read(root, count * each) + index * each, board.accept(root, each, own.size()));
  }
  return true;
}

// A rank with large blocks waits for no post, since all others will see its own.
bool board_alltoall(Board& board, const Buffer& first_sent, const Buffer& first_received, Size largest) {
  const int others = board.size - 1;
  const Size bytes = first_sent.size() * others;
  if (first_sent.size() > largest) {
    post_size_only(board, bytes);
    return false;
  }
  // All blocks but this rank's own, as the two runs that they are.
  const Buffer whole = slices_like(first_sent, board.size).whole;
  const Size before_own = first_sent.size() * board.rank;
  std::byte* room = board.open(bytes);
  board.pack(room, whole, 0, before_own);
  board.pack(room + before_own, whole, before_own + first_sent.size(), bytes - before_own);
  board.post();
  const Blocks sent = Blocks::uniform(first_sent), received = Blocks::uniform(first_received);
  board.copy_own(sent[board.rank], received[board.rank]);
  board.await_all();
  for (int from = 0; from < board.size; ++from)
    if (from != board.rank && board.total_of(from) > largest * others) return false;
  for (int from = 0; from < board.size; ++from) {
    if (from == board.rank) continue;
    const Size each = size_of_each(board, from, first_received.size());
    const auto reading = board.reading(from, each * others);
    received[from].copy_in(0, board.read(from, each * others) + (board.rank - (board.rank > from)) * each,
                           board.accept(from, each, first_received.size()));
  }
  return true;
}

}  // namespace weft::coll
