#include <algorithm>
#include <cstdint>
#include <cstring>

#include "coll/on_board.hpp"
#include "datatype/cursor.hpp"

namespace weft::coll {
namespace {

// Where post_small_blocks has put a block. A table of these begins the tray.
struct Entry {
  std::uint32_t offset, bytes;
};

// What a tray takes of a block from `offset` on.
Size portion(const Buffer& block, Size offset) {
  return std::clamp<Size>(block.size() - offset, 0, Board::tray_capacity);
}

void post_packed(Board& board, const Buffer& data, Size offset, Size bytes) {
  std::byte* room = board.open(bytes);
  if (data.is_contiguous())
    board.put(room, Buffer::displace(data.start(), offset), bytes);
  else
    Cursor(data, offset).pack(room, bytes);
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

// A first step posts each rank's size, and its block too if all are small.
void board_gatherv(Board& board, const Buffer& own, const Blocks& blocks, Size largest) {
  constexpr Size head = sizeof(Size);
  const bool is_small = head + largest <= Board::line_capacity;
  const Size own_size = own.size();
  board.copy_own(own, blocks[board.rank]);
  std::byte* line = board.open(Board::line_capacity);
  std::memcpy(line, &own_size, head);
  if (is_small) Cursor(blocks[board.rank]).pack(line + head, blocks[board.rank].size());
  board.post();
  board.await_all();
  for (int from = 0; from < board.size; ++from) {
    if (from == board.rank) continue;
    const std::byte* theirs = board.read(from, Board::line_capacity);
    Size sent = 0;
    std::memcpy(&sent, theirs, head);
    board.check_size(from, sent, blocks[from].size());
    if (is_small) Cursor(blocks[from]).unpack(theirs + head, sent);
  }
  if (!is_small) board_gather(board, blocks[board.rank], blocks, largest, everyone);
}

void board_scatter(Board& board, const Buffer& first_block, const Buffer& own, int root) {
  const Size bytes = own.size() * board.size;
  if (board.rank == root) {
    board.copy_own(Blocks::uniform(first_block)[root], own);
    post_packed(board, slices_like(first_block, board.size).whole, 0, bytes);
  } else {
    board.post_nothing();
    board.await_one(root);
    const auto reading = board.reading(root, bytes);
    Cursor(own).unpack(board.read(root, bytes) + board.rank * own.size(), own.size());
  }
}

void board_alltoall(Board& board, const Buffer& first_sent, const Buffer& first_received) {
  const Size each = first_received.size();
  const Size bytes = each * board.size;
  board.check_size(board.rank, first_sent.size(), each);
  post_packed(board, slices_like(first_sent, board.size).whole, 0, bytes);
  const Blocks received = Blocks::uniform(first_received);
  board.copy_own(Blocks::uniform(first_sent)[board.rank], received[board.rank]);
  board.await_all();
  for (int from = 0; from < board.size; ++from) {
    if (from == board.rank) continue;
    const auto reading = board.reading(from, bytes);
    Cursor(received[from]).unpack(board.read(from, bytes) + board.rank * each, each);
  }
}

// Both ranks of a pair know the size of their block, so each can tell whether it is posted.
bool post_small_blocks(Board& board, const Blocks& send, const Blocks& receive, Size largest) {
  std::byte* tray = board.open(Board::tray_capacity);
  Size used = board.size * Size{sizeof(Entry)};
  bool has_large = false;
  for (int to = 0; to < board.size; ++to) {
    if (to == board.rank) continue;
    const Buffer block = send[to];
    const bool is_small = block.size() <= largest;
    has_large = has_large || !is_small || receive[to].size() > largest;
    if (is_small && block.size() >= cache_line) used = round_up(used, cache_line);
    const Entry entry{static_cast<std::uint32_t>(used),
                      is_small ? static_cast<std::uint32_t>(block.size()) : UINT32_MAX};
    std::memcpy(tray + to * sizeof entry, &entry, sizeof entry);
    if (!is_small) continue;
    Cursor(block).pack(tray + used, block.size());
    used += block.size();
  }
  board.post(used);
  return has_large;
}

void collect_small_blocks(Board& board, const Blocks& receive, Size largest) {
  board.await_all();
  for (int from = 0; from < board.size; ++from) {
    const Buffer block = receive[from];
    if (from == board.rank || block.size() > largest) continue;
    const std::byte* tray = board.read(from, Board::tray_capacity);
    Entry entry{};
    std::memcpy(&entry, tray + board.rank * sizeof entry, sizeof entry);
    board.check_size(from, entry.bytes == UINT32_MAX ? too_many_bytes : entry.bytes, block.size());
    Cursor(block).unpack(tray + entry.offset, entry.bytes);
  }
}

}  // namespace weft::coll
