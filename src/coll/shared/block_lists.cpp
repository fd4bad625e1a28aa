// MPI_Scatterv and MPI_Alltoallv in the shared segment. A rank publishes a list of blocks: one BlockEntry for
// each other rank, and then the data.
#include <cstdint>
#include <cstring>

#include "coll/shared/segment_algorithms.hpp"

namespace weft::coll {
namespace {

struct BlockEntry {
  static constexpr std::uint16_t left_out = UINT16_MAX;

  std::uint16_t offset;
  std::uint16_t bytes;
  bool expects_block;  // from that rank, in an all-to-all

  Size size() const { return bytes == left_out ? too_many_bytes : bytes; }
};

// A block of a cache line or more starts a new line, so that it shares none with another reader's block.
Size offset_after(Size used, Size bytes) { return bytes < cache_line ? used : round_up(used, cache_line); }

// Returns true if a block was too large, and was left out.
template <class Expects>
bool publish_blocks(Segment& segment, const Blocks& blocks, Size largest, const Expects& expects_block) {
  const Size table_size = (segment.size - 1) * Size{sizeof(BlockEntry)};
  Size total = table_size;
  for (int index = 0; index < segment.size - 1; ++index)
    if (const Size bytes = blocks[segment.after(segment.rank, index)].size(); bytes <= largest)
      total = offset_after(total, bytes) + bytes;

  std::byte* space = segment.open(total);
  bool has_large = false;
  Size used = table_size;
  for (int index = 0; index < segment.size - 1; ++index) {
    const int to = segment.after(segment.rank, index);
    const Buffer block = blocks[to];
    BlockEntry entry{0, BlockEntry::left_out, expects_block(to)};
    if (const Size bytes = block.size(); bytes <= largest) {
      entry.offset = static_cast<std::uint16_t>(offset_after(used, bytes));
      entry.bytes = static_cast<std::uint16_t>(bytes);
      segment.pack(space + entry.offset, block, 0, bytes);
      used = entry.offset + bytes;
    } else {
      has_large = true;
    }
    std::memcpy(space + index * sizeof entry, &entry, sizeof entry);
  }
  segment.publish();
  return has_large;
}

BlockEntry take_block(Segment& segment, int from, const Buffer& into, Size largest) {
  segment.await_one(from);
  const std::byte* list = segment.read(from, segment.total_of(from));
  const auto entry =
      load_unaligned<BlockEntry>(list + segment.index_after(from, segment.rank) * sizeof(BlockEntry));
  if (into.size() > largest && entry.bytes == BlockEntry::left_out) return entry;
  const Size fitting = segment.accept(from, entry.size(), into.size());
  if (entry.bytes != BlockEntry::left_out) Segment::unpack(into, 0, list + entry.offset, fitting);
  return entry;
}

}  // namespace

bool publish_scatter(Segment& segment, const Blocks& blocks, Size largest, int root) {
  if (segment.rank == root) return publish_blocks(segment, blocks, largest, [](int) { return false; });
  segment.arrive();
  return false;
}

bool read_scatter(Segment& segment, const Buffer& own, Size largest, int root) {
  return segment.rank != root && take_block(segment, root, own, largest).bytes == BlockEntry::left_out;
}

bool publish_small_blocks(Segment& segment, const Blocks& send, const Blocks& receive, Size largest) {
  bool expects_large = false;
  const bool sends_large = publish_blocks(segment, send, largest, [&](int from) {
    const Size expected = receive[from].size();
    expects_large = expects_large || expected > largest;
    return expected > 0;
  });
  return sends_large || expects_large;
}

// A rank does not wait for another if it has no block to send to it or receive from it. So only the sender of
// a block can find out that none was expected.
void collect_small_blocks(Segment& segment, const Blocks& send, const Blocks& receive, Size largest,
                          FunctionRef<void(int)> on_small) {
  for (int other = 0; other < segment.size; ++other) {
    if (other == segment.rank) continue;
    const Size sent = send[other].size();
    const Buffer block = receive[other];
    if (sent == 0 && block.size() == 0) continue;
    const BlockEntry entry = take_block(segment, other, block, largest);
    if (block.size() > largest && entry.bytes != BlockEntry::left_out) on_small(other);
    if (!entry.expects_block && sent > 0) segment.on_unexpected(other, sent);
  }
}

}  // namespace weft::coll
