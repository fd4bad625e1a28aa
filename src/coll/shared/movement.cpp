// Broadcast, gather, scatter, allgather and all-to-all in the shared segment.

#include "coll/selection.hpp"
#include "coll/shared/segment_algorithms.hpp"

namespace weft::coll {
namespace {

// Publishes as much as a data buffer holds of the first `bytes` of `data`, from `offset` on. The total that
// goes with it is all that is left to send. Above `largest` bytes the data comes as a message, and only the
// total is published.
void publish_from(Segment& segment, const Buffer& data, Size bytes, Size offset, Size largest) {
  if (bytes > largest) return segment.arrive(bytes);
  const Size left = std::max<Size>(bytes - offset, 0), part = std::min(left, segment.buffer_capacity);
  segment.pack(segment.open(part), data, std::min(offset, bytes), part);
  segment.publish(left);
}

// The reading side of publish_from.
void copy_from(const Segment& segment, int writer, const Buffer& into, Size offset) {
  const Size part = std::min(segment.total_of(writer), segment.buffer_capacity);
  const auto reading = segment.reading(writer, part);
  if (const Size fitting = std::min(part, into.size() - offset); fitting > 0)
    Segment::unpack(into, offset, segment.read(writer, part), fitting);
}

// The block size of a writer that has one block for each other rank. A correct program needs no division.
Size size_of_each(const Segment& segment, int writer, Size expected) {
  const Size total = segment.total_of(writer);
  return total == expected * (segment.size - 1) ? expected : total / (segment.size - 1);
}

// One step of a broadcast down the tree, on a rank other than the root. Returns what was left to send.
Size relay_broadcast(Segment& segment, const Buffer& data, int root, Size offset) {
  int source = segment.tree()->source_of(segment.rank, root);
  if (segment.tree()->relays(root)) {
    segment.await_ahead(source, Segment::any_total);
    const Size left = segment.total_ahead(source), part = std::min(left, segment.buffer_capacity);
    std::byte* const space = segment.open(part);
    Segment::unpack(Buffer::of_bytes(space, part), 0, segment.data_ahead(source, part), part);
    note_write(space, part);
    segment.publish(left);
    source = segment.rank;
  } else {
    segment.arrive();
    segment.await_one(source);
  }
  copy_from(segment, source, data, offset);
  return segment.total_of(source);
}

// The size is checked last, because an error would also fail the ranks that read from this one.
Size broadcast_by_tree(Segment& segment, const Buffer& data, Size bytes, int root) {
  for (Size offset = 0; offset == 0 || offset < bytes; offset += segment.buffer_capacity) {
    segment.note_relay_from(root);
    if (segment.rank == root)
      publish_from(segment, data, bytes, offset, bytes);
    else
      bytes = offset + relay_broadcast(segment, data, root, offset);
  }
  if (segment.rank != root) segment.accept(root, bytes, data.size());
  return bytes;
}

}  // namespace

void publish_broadcast(Segment& segment, const Buffer& data, Size bytes, int root, Size largest,
                       Size offset) {
  if (segment.rank == root) return publish_from(segment, data, bytes, offset, largest);
  segment.arrive();
}

Size read_broadcast(Segment& segment, const Buffer& data, Size bytes, int root, Size largest, Size offset) {
  if (segment.rank == root) return bytes;
  segment.await_one(root);
  if (offset == 0) bytes = segment.total_of(root);
  if (bytes > largest) return bytes;
  if (offset == 0) segment.accept(root, bytes, data.size());
  copy_from(segment, root, data, offset);
  return bytes;
}

// The root fills data buffers while the others read the earlier ones.
Size segment_broadcast(Segment& segment, const Buffer& data, Size bytes, int root, Size largest) {
  if (segment.tree()) return broadcast_by_tree(segment, data, bytes, root);
  Size offset = 0;
  do {
    publish_broadcast(segment, data, bytes, root, largest, offset);
    bytes = read_broadcast(segment, data, bytes, root, largest, offset);
    offset += segment.buffer_capacity;
  } while (offset < bytes && bytes <= largest);
  return bytes;
}

bool publish_allgather(Segment& segment, const Buffer& own, const Blocks& blocks, Size largest, Size offset) {
  publish_from(segment, own, own.size(), offset, largest);
  if (own.size() > largest) return false;
  if (offset == 0) segment.copy_own(own, blocks[segment.rank]);
  return true;
}

Size read_allgather(Segment& segment, const Blocks& blocks, Size largest, Size offset) {
  segment.await_all();
  Size most_left = 0;
  for (int from = 0; from < segment.size; ++from) {
    if (from == segment.rank) continue;
    const Size left = segment.total_of(from);
    if (left > largest) return left;
    const Buffer block = blocks[from];
    if (offset == 0) segment.accept(from, left, block.size());
    copy_from(segment, from, block, offset);
    most_left = std::max(most_left, left);
  }
  return most_left;
}

bool segment_allgather(Segment& segment, const Buffer& own, const Blocks& blocks, Size largest) {
  if (prefers_message(segment.policy, own)) [[unlikely]] {
    segment.arrive(by_message);
    return false;
  }
  for (Size offset = 0; publish_allgather(segment, own, blocks, largest, offset);
       offset += segment.buffer_capacity) {
    const Size most_left = std::max(own.size() - offset, read_allgather(segment, blocks, largest, offset));
    if (most_left > largest || most_left <= segment.buffer_capacity) return most_left <= largest;
  }
  return false;
}

void publish_gather(Segment& segment, const Buffer& own, Size largest, int root) {
  if (segment.rank != root) return publish_from(segment, own, own.size(), 0, largest);
  segment.arrive();
}

bool read_gather(Segment& segment, const Buffer& own, const Blocks& blocks, Size largest, int root) {
  if (segment.rank != root) return own.size() > largest;
  segment.await_all();
  bool has_large = false;
  for (int from = 0; from < segment.size; ++from) {
    if (from == root) continue;
    const Size sent = segment.total_of(from);
    has_large = has_large || sent > largest;
    if (sent > largest) continue;
    const Buffer block = blocks[from];
    segment.accept(from, sent, block.size());
    copy_from(segment, from, block, 0);
  }
  return has_large;
}

// Each step has the blocks of as many ranks as a data buffer holds, from the rank after the root on. Every
// rank reads the total of the first step, which is that of all steps.
bool segment_scatter(Segment& segment, const Buffer& first_block, const Buffer& own, Size largest, int root) {
  const int others = segment.size - 1;
  if (segment.rank != root) {
    segment.arrive();
    segment.await_one(root);
  }
  const Size each = segment.rank == root ? first_block.size() : size_of_each(segment, root, own.size());
  if (each > largest) {
    if (segment.rank == root) segment.arrive(each * others);
    return false;
  }
  const int most =
      each * others <= segment.buffer_capacity ? others : static_cast<int>(segment.buffer_capacity / each);
  const Blocks blocks = Blocks::uniform(first_block);
  for (int first = 0; first < others; first += most) {
    const int count = std::min(most, others - first);
    if (segment.rank == root) {
      std::byte* space = segment.open(count * each);
      for (int index = 0; index < count; ++index)
        segment.pack(space + index * each, blocks[segment.after(root, first + index)], 0, each);
      segment.publish((others - first) * each);
      continue;
    }
    if (first > 0) segment.arrive();
    const int index = segment.index_after(root, segment.rank) - first;
    if (index < 0 || index >= count) continue;
    if (first > 0) segment.await_one(root);
    const auto reading = segment.reading(root, count * each);
    Segment::unpack(own, 0, segment.read(root, count * each) + index * each,
                    segment.accept(root, each, own.size()));
  }
  return true;
}

// A rank with large blocks need not wait, since all other ranks see its size and send messages too.
bool publish_alltoall(Segment& segment, const Buffer& first_sent, const Buffer& first_received,
                      Size largest) {
  const int others = segment.size - 1;
  const Size bytes = first_sent.size() * others;
  if (first_sent.size() > largest) {
    segment.arrive(bytes);
    return false;
  }
  // All blocks but this rank's own, as the two runs that they are.
  const Buffer whole = slices_like(first_sent, segment.size).whole;
  const Size before_own = first_sent.size() * segment.rank;
  std::byte* space = segment.open(bytes);
  segment.pack(space, whole, 0, before_own);
  segment.pack(space + before_own, whole, before_own + first_sent.size(), bytes - before_own);
  segment.publish();
  segment.copy_own(Blocks::uniform(first_sent)[segment.rank], Blocks::uniform(first_received)[segment.rank]);
  return true;
}

bool read_alltoall(Segment& segment, const Buffer& first_received, Size largest) {
  const int others = segment.size - 1;
  const Blocks received = Blocks::uniform(first_received);
  segment.await_all();
  for (int from = 0; from < segment.size; ++from)
    if (from != segment.rank && segment.total_of(from) > largest * others) return false;
  for (int from = 0; from < segment.size; ++from) {
    if (from == segment.rank) continue;
    const Size each = size_of_each(segment, from, first_received.size());
    const auto reading = segment.reading(from, each * others);
    Segment::unpack(received[from], 0,
                    segment.read(from, each * others) + (segment.rank - (segment.rank > from)) * each,
                    segment.accept(from, each, first_received.size()));
  }
  return true;
}

}  // namespace weft::coll
