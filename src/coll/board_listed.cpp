// The collectives in which only the two ranks of a block know its size.
#include <cstdint>
#include <cstring>

#include "coll/on_board.hpp"

namespace weft::coll {
namespace {

// A post with blocks for several ranks begins with one of these for each of the others.
struct Entry {
  static constexpr std::uint16_t left_out = UINT16_MAX;

  std::uint16_t offset;
  std::uint16_t bytes;
  bool expects_answer;  // of that rank, in an all-to-all

  Size size() const { return bytes == left_out ? too_many_bytes : bytes; }
};

// A block of a line or more begins one, so that it shares no line with another reader's.
Size offset_after(Size used, Size bytes) { return bytes < cache_line ? used : round_up(used, cache_line); }

// Returns true if a block was too large.
template <class Expects>
bool post_blocks(Board& board, const Blocks& blocks, Size largest, const Expects& expects_answer) {
  const Size table_size = (board.size - 1) * Size{sizeof(Entry)};
  Size total = table_size;
  for (int place = 0; place < board.size - 1; ++place)
    if (const Size bytes = blocks[board.after(board.rank, place)].size(); bytes <= largest)
      total = offset_after(total, bytes) + bytes;

  std::byte* room = board.open(total);
  bool has_large = false;
  Size used = table_size;
  for (int place = 0; place < board.size - 1; ++place) {
    const int to = board.after(board.rank, place);
    const Buffer block = blocks[to];
    Entry entry{0, Entry::left_out, expects_answer(to)};
    if (const Size bytes = block.size(); bytes <= largest) {
      entry.offset = static_cast<std::uint16_t>(offset_after(used, bytes));
      entry.bytes = static_cast<std::uint16_t>(bytes);
      board.pack(room + entry.offset, block, 0, bytes);
      used = entry.offset + bytes;
    } else {
      has_large = true;
    }
    std::memcpy(room + place * sizeof entry, &entry, sizeof entry);
  }
  board.post();
  return has_large;
}

Entry take_block(Board& board, int from, const Buffer& into, Size largest) {
  board.await_one(from);
  const std::byte* post = board.read(from, board.total_of(from));
  Entry entry{};
  std::memcpy(&entry, post + board.place_after(from, board.rank) * sizeof entry, sizeof entry);
  if (into.size() > largest && entry.bytes == Entry::left_out) return entry;
  const Size fitting = board.accept(from, entry.size(), into.size());
  if (entry.bytes != Entry::left_out) into.copy_in(0, post + entry.offset, fitting);
  return entry;
}

}  // namespace

bool scatter_small_blocks(Board& board, const Blocks& blocks, const Buffer& own, Size largest, int root) {
  if (board.rank == root) return post_blocks(board, blocks, largest, [](int) { return false; });
  board.post_nothing();
  return take_block(board, root, own, largest).bytes == Entry::left_out;
}

bool post_small_blocks(Board& board, const Blocks& send, const Blocks& receive, Size largest) {
  bool expects_large = false;
  const bool sends_large = post_blocks(board, send, largest, [&](int from) {
    const Size expected = receive[from].size();
    expects_large = expects_large || expected > largest;
    return expected > 0;
  });
  return sends_large || expects_large;
}

// Two ranks that have nothing for each other do not meet. So it is the sender of a block that finds out that
// none was expected.
void collect_small_blocks(Board& board, const Blocks& send, const Blocks& receive, Size largest,
                          FunctionRef<void(int)> on_small) {
  for (int other = 0; other < board.size; ++other) {
    if (other == board.rank) continue;
    const Size sent = send[other].size();
    const Buffer block = receive[other];
    if (sent == 0 && block.size() == 0) continue;
    const Entry entry = take_block(board, other, block, largest);
    if (block.size() > largest && entry.bytes != Entry::left_out) on_small(other);
    if (!entry.expects_answer && sent > 0) board.on_unexpected(other, sent);
  }
}

}  // namespace weft::coll
