// The shared collective segment: memory through which a team's ranks on one node do collectives.
//
// All ranks go through the same numbered steps. In each step a rank publishes one control slot, which is a
// cache line with the step's number, the call's signature and a little inline data. More data goes in a data
// buffer, whose offset is in the slot. Each rank has `depth` slots and a ring of data buffers, and is their
// only writer.
//
// By publishing a step, a rank also says that it has finished reading all earlier steps. That tells the
// writers when a slot or a data buffer can be reused. Nonblocking calls say that in another way; see
// pending_step.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cassert>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "coll/context.hpp"
#include "coll/mismatch.hpp"
#include "coll/shared/buffer_ring.hpp"
#include "coll/shared/simulated.hpp"
#include "coll/shared/tree.hpp"
#include "node/distance_probe.hpp"
#include "node/memory.hpp"
#include "node/shared_copy.hpp"
#include "os/mapping.hpp"
#include "os/processor.hpp"
#include "p2p/endpoint.hpp"

namespace weft::coll {

class PendingStep;

class Segment final : Waitable, NonMovable {
 public:
  static constexpr Size inline_capacity = 56;
  static constexpr int most_ranks = NodePolicy::coll_max_ranks;

  // Collective over `here`, the team's ranks on this node. Gives `team` a segment if all of them can map one.
  // `is_polled` says that it is for nonblocking calls.
  static Steps set_up(Context here, CollectiveTeam& team, bool is_polled);

  // The sizes of a data buffer and of a rank's ring.
  struct Sizes {
    Size buffer, ring;
  };
  Segment(CollectiveTeam& team, const CollectiveTeam& here, NodeMemory& memory, const SharedBlock& block,
          Sizes sizes);
  ~Segment();

  // The same on every rank.
  bool is_oversubscribed() const { return is_oversubscribed_; }
  // Null if the ranks are few enough to read each other directly.
  NodeTree* tree() const { return tree_.get(); }

  // Names the call to which the following steps belong.
  void begin(ActiveCall& active) { active_ = &active; }
  ActiveCall& active() const { return *active_; }

  // Returns where to write `bytes` for the next step. The data of the current step stays readable until
  // `publish`.
  std::byte* open(Size bytes) {
    assert(bytes >= 0 && bytes <= buffer_capacity);
    if (is_before(all_reached_, step_ + 2 - depth)) [[unlikely]]
      await_slow_readers();
    opened_bytes_ = bytes;
    position_of(step_ + 1) = ring_.end();
    return bytes <= inline_capacity ? slot(rank, step_ + 1).data : open_buffer(bytes);
  }
  // Copies packed bytes of `data` to space from `open`, with the stores that reach the readers fastest.
  void pack(std::byte* space, const Buffer& data, Size offset, Size bytes) {
    if (const auto run = data.host_bytes(offset, bytes); run && bytes > inline_capacity)
      fill_buffer(space, run->data(), bytes);
    else
      data.copy_out(offset, space, bytes);
    note_write(space, bytes);
  }
  // The reverse, from data of `read`.
  static void unpack(const Buffer& into, Size offset, const std::byte* from, Size bytes) {
    note_read(from, bytes);
    into.copy_in(offset, from, bytes);
  }
  // Takes the next step. `total` tells the readers how much this rank has to send, which may be more than was
  // opened.
  void publish(Size total) {
    assert(total == opened_bytes_ || opened_bytes_ == 0 || opened_bytes_ > inline_capacity);
    ControlSlot& own = slot(rank, ++step_);
    own.set_total(total);
    if (opened_bytes_ > inline_capacity) own.set_buffer_offset(ring_.offset_of(position_of(step_)));
    own.publish(*active_, step_);
    if (may_have_sleepers()) [[unlikely]]
      wake_sleepers();
    echo_of(rank).store(step_, std::memory_order_relaxed);
    prefetch_next();
  }
  void publish() { publish(opened_bytes_); }
  // Takes a step without data. `total` is as for `publish`.
  void arrive(Size total = 0) {
    open(0);
    publish(total);
  }

  // These wait until ranks have published the current step, and check their signatures. A reduction also
  // gives the `total` that all must have published, because a signature has only a short hash of the size.
  static constexpr Size any_total = -1;
  void await_one(int writer) { await(range(writer, writer + 1, step_), any_total); }
  void await_lower(Size total) { await(range(0, rank, step_), total); }
  void await_all(Size total = any_total) {
    await(range(0, size, step_), total);
    all_reached_ = step_;
  }
  // For a caller that knows that no rank still reads anything older than the previous step.
  void note_all_reached_previous() { all_reached_ = step_ - 1; }
  // Says that the next step passes data from `root` down the tree. In a run of such steps, a rank that needs
  // room waits only for its own readers.
  void note_relay_from(int root) {
    if (relay_.root != root || relay_.last != step_) relay_ = {root, step_ + 1};
    relay_.last = step_ + 1;
  }

  // What an awaited rank published in the current step. `bytes` is what that rank gave to `open`.
  Size total_of(int writer) const { return slot(writer, step_).total(); }
  const std::byte* read(int writer, Size bytes) const { return data_of(writer, step_, bytes); }
  // For pipelines and trees: the same for the step that this rank publishes next.
  void await_ahead(int writer, Size total) { await(range(writer, writer + 1, step_ + 1), total); }
  // Waits for `writers`. A sleeper is woken only when all other ranks from `first` to before `end` have
  // published, so a leader wakes once and not at each level.
  void await_ahead(std::span<const int> writers, int first, int end, Size total) {
    await({writers, step_ + 1, first, end}, total);
  }
  Size total_ahead(int writer) const { return slot(writer, step_ + 1).total(); }
  const std::byte* data_ahead(int writer, Size bytes) const { return data_of(writer, step_ + 1, bytes); }
  // To hold while reading. With two ranks, its destructor overwrites the writer's data buffer, which is safe
  // because this rank is the only reader.
  ExclusiveRead reading(int writer, Size bytes) const {
    const bool is_sole =
        size == 2 && writer != rank && bytes > inline_capacity && bytes < policy.large_payload;
    return {policy, data_of(writer, step_, bytes), is_sole ? bytes : 0};
  }

  // Two ranks that both write and both read can swap two ping-pong slots instead of taking a step. Each
  // writes the slot that it has just read, which saves that cache line's trip back. `await_exchange` returns
  // the other rank's data.
  bool can_exchange(Size bytes) const { return size == 2 && bytes <= inline_capacity; }
  std::byte* open_exchange() const { return ping_pong_slot(rank, exchanges_ + 1).data; }
  [[gnu::always_inline]] void publish_exchange(Size bytes) {
    assert(can_exchange(bytes));
    ControlSlot& own = ping_pong_slot(rank, ++exchanges_);
    own.short_total = static_cast<std::uint8_t>(bytes);
    own.publish(*active_, exchanges_);
    wake(1 - rank);
  }
  [[gnu::always_inline]] const std::byte* await_exchange(Size bytes) {
    const int other = 1 - rank;
    const auto number = static_cast<std::uint16_t>(exchanges_);
    const ControlSlot& theirs = ping_pong_slot(other, number);
    team_.endpoint.wait_for_ranks(
        team_, Awaited({Need::Kind::arrival, &here_, other, active_->sequence}),
        [&] { return theirs.step.load(std::memory_order_acquire) == number; }, active_->sequence);
    if constexpr (is_simulated) simulator::on_flag_read(&theirs);
    if (!is_same_call(theirs) || theirs.short_total != bytes) [[unlikely]]
      report_other_call(other, theirs, bytes);
    return theirs.data;
  }

  // A sliced reduction works in reduction buffers, which are as large as data buffers but are written by all
  // ranks. A chunk of the vector keeps its buffer for three steps, in each of which all ranks await all.
  int latest_reduction_buffer() const { return reduction_buffer_; }
  int next_reduction_buffer() const { return (reduction_buffer_ + 1) % reduction_buffers; }
  void advance_reduction_buffer() { reduction_buffer_ = next_reduction_buffer(); }
  std::byte* reduction_buffer(int owner, int index) const {
    return buffers_of(size) + (owner * reduction_buffers + index) * buffer_capacity;
  }
  // A tree divides them in its own way.
  MutableBytes all_reduction_buffers() const { return {reduction_buffer(0, 0), reduction_buffer(size, 0)}; }
  // Private memory as large as a data buffer, for partial results.
  std::byte* spare(int index) const { return spares_.get() + index * buffer_capacity; }

  // Checks a block's size as Context::receive_block does, and returns how many of its bytes fit. The error
  // for a block that is cut off is deferred, so that this rank stays in step.
  Size accept(int writer, Size sent, Size capacity) const {
    if (sent != capacity) [[unlikely]]
      report_block(writer, sent, capacity);
    return std::min(sent, capacity);
  }
  [[noreturn]] void on_unexpected(int receiver, Size sent) const {
    on_unexpected_block({team_, here_, receiver}, *active_, sent);
  }
  // Copies the block that a rank sends to itself. The buffers may be one and the same.
  void copy_own(const Buffer& from, const Buffer& to) const {
    const Size bytes = accept(rank, from.size(), to.size());
    if (from.base != to.base || from.type != to.type) copy(from, to, bytes);
  }

  // Convert between a rank and its index among the others, counted round the ring from the rank after
  // `origin`.
  int after(int origin, int index) const {
    return origin + 1 + index - (origin + 1 + index < size ? 0 : size);
  }
  int index_after(int origin, int other) const { return other - origin - 1 + (other > origin ? 0 : size); }

  const NodePolicy& policy;
  const int rank;
  const int size;
  const Size buffer_capacity;

 private:
  friend class PendingStep;
  friend class Room;
  using Step = std::uint32_t;
  static constexpr Step depth = 64;
  static constexpr int reduction_buffers = 3;

  // Where the data is not inline, `data` holds the total at its front and the data buffer's offset at its
  // end.
  struct alignas(interference_size) ControlSlot {
    std::byte data[inline_capacity];
    std::uint32_t signature;
    std::uint8_t sequence;            // the low bits of the call's sequence number
    std::uint8_t short_total;         // above `inline_capacity` if the total is in `data`
    std::atomic<std::uint16_t> step;  // the low bits suffice, as ranks are a few `depth`s apart at most

    void publish(const ActiveCall& active, Step number) {
      signature = active.packed;
      sequence = static_cast<std::uint8_t>(active.sequence);
      step.store(static_cast<std::uint16_t>(number), std::memory_order_release);
      note_write(this, 1);
    }
    void set_total(Size bytes) {
      short_total = static_cast<std::uint8_t>(std::min(bytes, inline_capacity + 1));
      if (bytes > inline_capacity) std::memcpy(data, &bytes, sizeof bytes);
    }
    Size total() const {
      const Size bytes = short_total;
      return bytes > inline_capacity ? load_unaligned<Size>(data) : bytes;
    }
    void set_buffer_offset(Size offset) {
      std::memcpy(std::end(data) - sizeof offset, &offset, sizeof offset);
    }
    Size buffer_offset() const { return load_unaligned<Size>(std::end(data) - sizeof(Size)); }
  };

  struct AwaitedStep {
    std::span<const int> writers;  // those that are still missing
    Step step;
    int first = 0, end = 0;  // as in ShownWait. If `end` is 0, the first missing writer wakes the rank.
  };
  // A sleeper can go on once all other ranks from `first` to before `end` have published `step`.
  struct alignas(8) ShownWait {
    std::uint16_t step = 0, first = 0, end = 0, unused = 0;

    bool operator==(const ShownWait&) const = default;
  };

  static bool is_before(Step a, Step b) { return static_cast<std::int16_t>(a - b) < 0; }
  static Size buffers_offset(int ranks);
  static Sizes sizes_for(const NodePolicy& policy, Size ranks_on_node);
  void make_tree(bool is_flat);

  ControlSlot& slot(int writer, Step step) const { return slots_[writer * depth + step % depth]; }
  bool has_published(int writer, Step step) const {
    return !is_before(slot(writer, step).step.load(std::memory_order_acquire), step);
  }
  std::byte* data_of(int writer, Step step, Size bytes) const {
    if (bytes <= inline_capacity) return slot(writer, step).data;
    // The offset is kept within the ring, since a mismatch can make the reader take inline data for one.
    return buffers_of(writer) + ring_.offset_of(slot(writer, step).buffer_offset());
  }
  // The slots behind those of the ranks, by index:
  //   0         a count of the ranks that have freed the segment
  //   1, 2      the ping-pong slots
  //   3 + rank  the rank's echo: a word that changes with every step, on which DistanceProbe times a miss
  //   3 + size  the count of shown waits; those waits and the ranks' places follow
  std::atomic<Step>& word(int index) const {
    return *reinterpret_cast<std::atomic<Step>*>(slots_[size * depth + index].data);
  }
  ControlSlot& ping_pong_slot(int writer, Step number) const {
    return slots_[size * depth + 1 + (writer + number) % 2];
  }
  std::atomic<Step>& echo_of(int writer) const { return word(3 + writer); }
  // Behind the echo: the oldest step that a rank's nonblocking calls may still read.
  std::atomic<Step>& oldest_read_by(int reader) const { return (&echo_of(reader))[1]; }
  // Behind that: 1 once the rank is counted among those that have freed the segment.
  std::atomic<Step>& is_counted(int other) const { return (&echo_of(other))[2]; }
  std::atomic<Step>& sleeper_count() const { return word(3 + size); }
  std::atomic<ShownWait>* shown_waits() const {
    return reinterpret_cast<std::atomic<ShownWait>*>(&word(4 + size));
  }
  CpuPlace* places() const { return reinterpret_cast<CpuPlace*>(shown_waits() + size); }
  // Where the step's data buffer is in the ring. For a step without one, where the next one will be.
  Size& position_of(Step step) { return positions_[step % depth]; }
  std::byte* open_buffer(Size bytes);
  void fill_buffer(std::byte* buffer, const std::byte* from, Size bytes);
  std::byte* buffers_of(int owner) const { return buffers_ + owner * ring_.capacity; }

  // Takes the next step's memory out of its last readers' caches while this rank would only wait.
  void prefetch_next() const {
    os::prefetch_for_writing(&slot(rank, step_ + 1));
    if (opened_bytes_ <= inline_capacity || opened_bytes_ > policy.buffer_prefetch_max || is_far_) return;
    const std::byte* buffer = buffers_of(rank) + ring_.offset_of(ring_.end());
    for (Size offset = 0; offset < opened_bytes_; offset += cache_line)
      os::prefetch_for_writing(buffer + offset);
  }

  AwaitedStep range(int first, int end, Step step) const {
    return {{ranks_.data() + first, ranks_.data() + end}, step, first, end};
  }
  bool have_writers_published() {
    for (auto& missing = awaited_.writers; !missing.empty(); missing = missing.subspan(1)) {
      if (!has_published(missing.front(), awaited_.step)) return false;
      if constexpr (is_simulated)
        if (missing.front() != rank) simulator::on_flag_read(&slot(missing.front(), awaited_.step));
    }
    return true;
  }
  void wait_for_writers(const AwaitedStep& awaited) {
    awaited_ = awaited;
    team_.endpoint.wait_for_ranks(
        team_, *this, [this] { return have_writers_published() || (may_sleep(rank) && show_wait()); },
        active_->sequence);
    if (shows_wait_) [[unlikely]]
      hide_wait();
  }
  void await(const AwaitedStep& awaited, Size total) {
    wait_for_writers(awaited);
    for (const int writer : awaited.writers)
      if (const ControlSlot& theirs = slot(writer, awaited.step);
          !is_same_call(theirs) || (total != any_total && theirs.total() != total)) [[unlikely]]
        report_other_call(writer, theirs, total);
  }
  // Ranks whose earlier calls failed or differed may have taken different numbers of steps.
  bool is_same_call(const ControlSlot& theirs) const {
    return theirs.signature == active_->packed && theirs.sequence == (active_->sequence & 0xff);
  }
  [[gnu::cold]] void report_other_call(int writer, const ControlSlot& theirs, Size total) const;
  [[gnu::cold]] void report_block(int writer, Size sent, Size capacity) const;
  Step step_that_frees_half();
  void await_slow_readers();
  void describe(WaitRecord& record) const override;

  // See wakeups.cpp. A simulated rank sleeps in every wait.
  bool may_sleep(int other) const {
    return is_simulated || memory_.doorbell().may_sleep(local_indices_[other]);
  }
  // A few ranks read each other's doorbell flags, which needs no barrier. Many share one count.
  bool may_have_sleepers() const {
    if (!tree_)
      return std::ranges::any_of(ranks_, [this](int other) { return other != rank && may_sleep(other); });
    os::full_barrier();
    return sleeper_count().load(std::memory_order_relaxed) > 0;
  }
  void wake(int other) {
    if constexpr (is_simulated)
      simulator::wake(here_.group->at(other));
    else
      memory_.wake(local_indices_[other]);
  }
  bool show_wait();
  void hide_wait();
  void wake_sleepers();
  void wake_all();

  CollectiveTeam& team_;
  const CollectiveTeam& here_;
  NodeMemory& memory_;
  const SharedBlock block_;
  const os::Mapping mapping_;
  ControlSlot* const slots_;
  std::byte* const buffers_;
  std::vector<int> ranks_;          // 0, 1, 2 and so on
  std::vector<int> local_indices_;  // of each rank
  std::unique_ptr<NodeTree> tree_;
  const std::unique_ptr<std::byte[]> spares_;
  ActiveCall* active_ = nullptr;
  Size opened_bytes_ = 0;
  int reduction_buffer_ = 0;
  DistanceProbe distance_;
  bool is_far_ = false;  // the readers share no cache with this rank
  bool is_oversubscribed_ = false;
  bool is_in_use_ = false;  // all ranks have mapped the segment
  bool is_polled_ = false;  // the conditions of nonblocking calls are not shown, so each step wakes all
  bool shows_wait_ = false;
  Step exchanges_ = 0;
  Step step_ = 0;         // the latest that this rank has published
  Step all_reached_ = 0;  // no rank may still read this rank's steps before this one
  AwaitedStep awaited_{};
  struct {
    int root = -1;
    Step first = 0, last = 0;
  } relay_;  // the latest run of steps of `note_relay_from`
  BufferRing ring_;
  std::array<Size, depth> positions_{};
  List<PendingStep> pending_steps_;  // the oldest first
  bool has_pending_exchange_ = false;
  Size next_look_at_readers_ = 0;  // a position in the ring
};

}  // namespace weft::coll
