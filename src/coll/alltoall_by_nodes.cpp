// An all-to-all that needs connections to one rank of each other node, where a direct one needs all ranks.
//
// A rank's "index" is its place among the ranks of its node. On a node of k ranks, the rank of index i is the
// "forwarder" for all ranks, on any node, whose index is i modulo k. In a round, each rank gives its blocks
// for a few nodes to their forwarders, and each forwarder sends the k blocks for one rank as one message. A
// round fills buffers of a fixed size at most, so long blocks go in several passes, a fragment in each.
//
// Messages hold "records": the size of a whole block, and its fragment. So no rank has to know another's
// sizes.

#include "coll/algorithms.hpp"
#include "coll/mismatch.hpp"
#include "coll/nodes.hpp"

namespace weft::coll {
namespace {

class NodeExchange {
 public:
  NodeExchange(const Context& context, const Blocks& send, const Blocks& receive, Size largest)
      : send_(send),
        receive_(receive),
        largest_(largest),
        nodes_(context.team.nodes()->ranks_by_node()),
        own_node_(node_of(context.rank)),
        here_(nodes_[own_node_]),
        index_(std::ranges::find(here_, context.rank) - here_.begin()) {
    Size fullest = 1;
    for (const std::vector<int>& node : nodes_) fullest = std::max(fullest, std::ssize(node));
    width_ = std::max<Size>(1, std::min(largest, buffer_size / fullest));
    steps_in_round_ = std::clamp<Size>(buffer_size / (fullest * longest_record()), 1, std::ssize(nodes_));
    slot_size_ = steps_in_round_ * divide_up(fullest, std::ssize(here_)) * longest_record();
    for (std::byte** buffer : {&outgoing_, &collected_, &incoming_})
      *buffer = context.table<std::byte>(std::ssize(here_) * slot_size_);
    unread_ = context.table<const std::byte*>(std::ssize(here_));
    has_arrived = context.table<bool>(context.size);
  }

  // Moves to the next group of nodes, and after the last group to the next fragment. False when all is sent.
  bool next_round() {
    first_step_ = end_step_ % std::ssize(nodes_);
    if (end_step_ > first_step_) offset_ += width_;
    end_step_ = std::min(first_step_ + steps_in_round_, std::ssize(nodes_));
    return offset_ == 0 || offset_ < largest_;
  }

  // Starts the transfers with the ranks of this node that are `distance` ahead and behind.
  void collect(const Context& context, Size distance) {
    const Size ranks = std::ssize(here_);
    const Size from = (index_ - distance + ranks) % ranks, to = (index_ + distance) % ranks;
    unread_[from] = collected_ + from * slot_size_;
    context.receive_up_to(here_[from], Buffer::of_bytes(unread_[from], slot_size_), arrival_);
    std::byte* const message = outgoing_ + to * slot_size_;
    std::byte* end = message;
    for (Size step = first_step_; step < end_step_; ++step) {
      const std::vector<int>& node = partner(step);
      for (Size index = to; index < std::ssize(node); index += ranks) end = write_record(end, node[index]);
    }
    context.send(here_[to], Buffer::of_bytes(message, end - message));
  }

  // In each step the receive starts before the sends, so ranks that wait for the window cannot deadlock.
  static Steps forward(Context context, NodeExchange& self) {
    const Size ranks = std::ssize(self.here_);
    std::byte *end = self.outgoing_, *place = self.incoming_;
    for (Size step = self.first_step_; step < self.end_step_; ++step) {
      const std::vector<int>& node = self.partner(step);
      const Size most = std::ssize(node) * self.longest_record();
      context.receive_up_to(node[self.index_ % std::ssize(node)], Buffer::of_bytes(place, most),
                            self.arrival_);
      place += most;
      for (Size index = self.index_; index < std::ssize(node); index += ranks) {
        const std::byte* const message = end;
        for (Size from = 0; from < ranks; ++from) end = self.move_record(end, self.unread_[from]);
        context.send(node[index], Buffer::of_bytes(message, end - message));
        co_await context.await_window();
      }
    }
    co_await context.finish();
  }

  void store(const Context& context) {
    const std::byte* place = incoming_;
    for (Size step = first_step_; step < end_step_; ++step) {
      const std::byte* record = place;
      place += std::ssize(partner(step)) * longest_record();
      for (const int from : partner(step)) {
        if (from != context.rank) store_record(context, record, from);
        record += header_size + fragment_size(block_size(record));
      }
    }
  }

  bool* has_arrived;               // for each rank; false if its block is left out
  int sent_too_much = no_process;  // a rank whose block does not fit

 private:
  static constexpr Size buffer_size = 512 * KiB;
  static constexpr std::int32_t left_out = -1;
  static constexpr Size header_size = sizeof left_out;

  int node_of(int rank) const {
    const auto has_rank = [&](const std::vector<int>& node) {
      return std::ranges::binary_search(node, rank);
    };
    return static_cast<int>(std::ranges::find_if(nodes_, has_rank) - nodes_.begin());
  }

  // In step s the nodes whose numbers add up to s swap their blocks. So with MPI_IN_PLACE, a fragment has
  // been sent before another takes its place.
  const std::vector<int>& partner(Size step) const {
    return nodes_[(step - own_node_ + std::ssize(nodes_)) % std::ssize(nodes_)];
  }

  Size longest_record() const { return header_size + width_; }
  Size fragment_size(Size block) const { return std::clamp<Size>(block - offset_, 0, width_); }
  static Size block_size(const std::byte* record) { return load_unaligned<std::int32_t>(record); }

  // These two return the end of the record.
  std::byte* write_record(std::byte* record, int to) const {
    const Buffer block = send_[to];
    const bool is_left_out = block.size() > largest_ || to == here_[index_];
    const std::int32_t size = is_left_out ? left_out : static_cast<std::int32_t>(block.size());
    std::memcpy(record, &size, sizeof size);
    if (fragment_size(size) > 0) block.copy_out(offset_, record + header_size, fragment_size(size));
    return record + header_size + fragment_size(size);
  }
  std::byte* move_record(std::byte* record, const std::byte*& from) const {
    const Size bytes = header_size + fragment_size(block_size(from));
    copy_bytes(record, from, bytes);
    from += bytes;
    return record + bytes;
  }

  void store_record(const Context& context, const std::byte* record, int from) {
    const Buffer block = receive_[from];
    const Size size = block_size(record);
    has_arrived[from] = size != left_out;
    if (size == left_out ? block.size() <= largest_ : block.size() < size) {
      sent_too_much = from;
    } else if (size != left_out) {
      context.check_block(from, size, block.size());
      if (fragment_size(size) > 0) block.copy_in(offset_, record + header_size, fragment_size(size));
    }
  }

  const Blocks &send_, &receive_;
  const Size largest_;
  const std::vector<std::vector<int>>& nodes_;
  const int own_node_;
  const std::vector<int>& here_;
  const Size index_;
  Size width_, steps_in_round_;
  Size slot_size_;  // for a message between two ranks of this node
  std::byte *outgoing_, *collected_, *incoming_;
  const std::byte** unread_;  // in the slot of `collected_` for each rank of this node
  Arrival arrival_;           // not read, since records say how long they are
  Size offset_ = 0, first_step_ = 0, end_step_ = 0;
};

}  // namespace

Steps exchange_blocks_by_nodes(Context context, const Blocks& send, const Blocks& receive, Size largest) {
  if (largest > INT32_MAX) largest = 0;  // a record could not give the size
  NodeExchange exchange(context, send.is_in_place() ? receive : send, receive, largest);
  const int ranks_here = context.team.nodes()->here().size();
  while (exchange.next_round()) {
    for (int distance = 0; distance < ranks_here; ++distance) {
      exchange.collect(context, distance);
      co_await context.await_window();
    }
    co_await context.finish();
    co_await NodeExchange::forward(context, exchange);
    exchange.store(context);
  }
  co_await exchange_blocks(context, send, receive, largest, exchange.has_arrived);
  // Only now, because the other ranks needed this one to forward their blocks.
  if (const int from = exchange.sent_too_much; from != no_process)
    context.check_block(from, too_many_bytes, receive[from].size());
}

}  // namespace weft::coll
