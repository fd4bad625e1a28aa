// The collectives that only move data, in blocks whose sizes all ranks know.
#include <algorithm>

#include "coll/on_board.hpp"
#include "datatype/cursor.hpp"

namespace weft::coll {
namespace {

// What a tray takes of a block from `offset` on.
Size portion(const Buffer& block, Size offset) {
  return std::clamp<Size>(block.size() - offset, 0, Board::tray_capacity);
}

void post_packed(Board& board, const Buffer& data, Size offset, Size bytes) {
  board.pack(board.open(bytes), data, offset, bytes);
  board.post();
}

void unpack_post(const Board& board, int poster, const Buffer& into, Size offset, Size bytes) {
  const auto reading = board.reading(poster, bytes);
  Cursor(into, offset).unpack(board.read(poster, bytes), bytes);
}

}  // namespace

// The root fills trays while the others empty them.
void board_broadcast(Board& board, const Buffer& data, int root) {
  Size offset = 0;
  do {
    const Size bytes = portion(data, offset);
    if (board.rank == root) {
      post_packed(board, data, offset, bytes);
    } else {
      board.post_nothing();
      board.await_one(root);
      unpack_post(board, root, data, offset, bytes);
    }
    offset += bytes;
  } while (offset < data.size());
}

void board_gather(Board& board, const Buffer& own, const Blocks& blocks, Size largest, int root) {
  const bool collects = root == everyone || root == board.rank;
  for (Size offset = 0; offset < largest; offset += Board::tray_capacity) {
    post_packed(board, own, offset, root == board.rank ? 0 : portion(own, offset));
    if (!collects) continue;
    if (offset == 0) board.copy_own(own, blocks[board.rank]);
    board.await_all();
    for (int from = 0; from < board.size; ++from) {
      const Buffer block = blocks[from];
      const Size bytes = portion(block, offset);
      if (from != board.rank) unpack_post(board, from, block, offset, bytes);
    }
  }
}

// The first tray of each block has a label, so that a rank that has another size in mind is found out.
void board_allgatherv(Board& board, const Buffer& own, const Blocks& blocks, Size largest) {
  const bool is_small = largest <= Board::tray_capacity;
  board.copy_own(own, blocks[board.rank]);
  std::byte* room = board.open_labelled(is_small ? own.size() : 0);
  if (is_small) board.pack(room, own, 0, own.size());
  board.post_labelled(own.size());
  board.await_all();
  for (int from = 0; from < board.size; ++from) {
    if (from == board.rank) continue;
    const Size sent = board.label_of(from);
    board.check_size(from, sent, blocks[from].size());
    if (is_small) Cursor(blocks[from]).unpack(board.read_labelled(from), sent);
  }
  if (!is_small) board_gather(board, blocks[board.rank], blocks, largest, everyone);
}

// Each step has the blocks of as many ranks as a tray holds, from the one after the root on.
void board_scatter(Board& board, const Buffer& first_block, const Buffer& own, int root) {
  const Size each = own.size();
  const int others = board.size - 1;
  const int most =
      each * others <= Board::tray_capacity ? others : static_cast<int>(Board::tray_capacity / each);
  const Blocks blocks = Blocks::uniform(first_block);
  if (board.rank == root) board.check_size(root, first_block.size(), each);
  for (int first = 0; first < others; first += most) {
    const int count = std::min(most, others - first);
    if (board.rank == root) {
      std::byte* room = board.open(count * each);
      for (int index = 0; index < count; ++index)
        board.pack(room + index * each, blocks[board.after(root, first + index)], 0, each);
      board.post();
      continue;
    }
    board.post_nothing();
    const int index = board.place_after(root, board.rank) - first;
    if (index < 0 || index >= count) continue;
    board.await_one(root);
    const auto reading = board.reading(root, count * each);
    Cursor(own).unpack(board.read(root, count * each) + index * each, each);
  }
  if (board.rank == root) board.copy_own(blocks[root], own);
}

void board_alltoall(Board& board, const Buffer& first_sent, const Buffer& first_received) {
  const Size each = first_received.size();
  const Size bytes = each * (board.size - 1);
  const Blocks sent = Blocks::uniform(first_sent), received = Blocks::uniform(first_received);
  board.check_size(board.rank, first_sent.size(), each);
  // All blocks but this rank's own, as the two runs that they are.
  const Buffer whole = slices_like(first_sent, board.size).whole;
  const Size before_own = each * board.rank;
  std::byte* room = board.open(bytes);
  board.pack(room, whole, 0, before_own);
  board.pack(room + before_own, whole, before_own + each, bytes - before_own);
  board.post();
  board.copy_own(sent[board.rank], received[board.rank]);
  board.await_all();
  for (int from = 0; from < board.size; ++from) {
    if (from == board.rank) continue;
    const auto reading = board.reading(from, bytes);
    Cursor(received[from]).unpack(board.read(from, bytes) + (board.rank - (board.rank > from)) * each, each);
  }
}

}  // namespace weft::coll
