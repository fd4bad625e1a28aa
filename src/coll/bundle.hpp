// What travels along the tree of a gather or scatter. A "bundle" has one record for each rank of a subtree,
// in the order of the tree. A record is a 16-bit size and that many packed bytes, or says that the block is
// left out because it goes straight between its rank and the root.
//
// The sender of a block decides whether it is bundled, and every rank takes part in the tree either way. So
// no rank relies on the size of another's block, or on its own receive count.
#pragma once

#include "base/error.hpp"
#include "coll/context.hpp"
#include "coll/selection.hpp"

namespace weft::coll {

class RecordWriter {
 public:
  static constexpr std::uint16_t left_out = UINT16_MAX;
  static constexpr Size header_size = sizeof left_out;

  // Blocks above `largest` bytes are left out.
  static Size size_of(const Buffer& block, Size largest) {
    return header_size + (block.size() <= largest ? block.size() : 0);
  }

  explicit RecordWriter(std::byte* start) : next_(start) {}

  void write(const Buffer& block, Size largest) {
    const std::uint16_t header =
        block.size() <= largest ? static_cast<std::uint16_t>(block.size()) : left_out;
    std::memcpy(next_, &header, sizeof header);
    if (header != left_out) block.copy_out(0, next_ + header_size, header);
    next_ += size_of(block, largest);
  }

 private:
  std::byte* next_;
};

class RecordReader {
 public:
  explicit RecordReader(Bytes bundle) : rest_(bundle) {}

  Bytes rest() const { return rest_; }
  // Nothing for a block that is left out.
  std::optional<Bytes> read() {
    const auto header = load_unaligned<std::uint16_t>(take(sizeof(std::uint16_t)).data());
    if (header == RecordWriter::left_out) return std::nullopt;
    return take(header);
  }

 private:
  Bytes take(std::size_t size) {
    if (size > rest_.size())
      fail(ErrorClass::not_same, "a message of this gather or scatter is from another call");
    const Bytes front = rest_.first(size);
    rest_ = rest_.subspan(size);
    return front;
  }

  Bytes rest_;
};

// Copies the data of a record from rank `sender` into its block, after checking the sizes.
inline void store_record(const Context& context, int sender, Bytes record, const Buffer& block) {
  context.check_block(sender, std::ssize(record), block.size());
  block.copy_in(0, record.data(), std::ssize(record));
}

// Receives a bundle of unknown size. A short one is a single message; a long one follows a size header.
class IncomingBundle {
 public:
  static constexpr Size most_without_header = 4 * KiB;

  // For the sender, as soon as it knows the size.
  static void announce(const Context& context, int to, Size bytes) {
    if (bytes > most_without_header) context.send_size_header(to, bytes);
  }

  void start(const Context& context, int from) { context.receive_up_to(from, Buffer::of(first_), arrival_); }

  // `size` and `move_to` need the first message, so they are for after Context::finish.
  Size size() const { return arrival_.is_size_header ? load_unaligned<Size>(first_) : arrival_.bytes; }
  // Copies the bundle to `to`, or starts to receive it there.
  void move_to(const Context& context, int from, std::byte* to) const {
    if (arrival_.is_size_header)
      context.receive(from, Buffer::of_bytes(to, size()));
    else
      std::memcpy(to, first_, arrival_.bytes);
  }

 private:
  Arrival arrival_;
  std::byte first_[most_without_header];  // the first message
};

inline void send_bundle(const Context& context, int to, Bytes bundle) {
  IncomingBundle::announce(context, to, std::ssize(bundle));
  context.send(to, Buffer::of_bytes(bundle.data(), std::ssize(bundle)));
}

// Leaves the whole bundle in `bundle`, in scratch memory.
Steps receive_bundle(Context context, int from, Bytes* bundle);

// The most that a sender with blocks of `bytes` bundles; negative if it bundles none.
inline Size largest_bundled(CollectiveTeam& team, Kind kind, Size bytes) {
  if (kind == Kind::gatherv || kind == Kind::scatterv) return 2 * KiB;
  return team.is_inter() || choose(team, kind, bytes) == Algorithm::tree ? 8 * KiB : -1;
}

// Up a binomial tree: each rank appends its children's bundles to its own record, and starts to send the
// result to its parent. `bundle` is left with that result.
Steps gather_bundles(Context context, Buffer own, Size largest, int root, Bytes* bundle);

}  // namespace weft::coll
