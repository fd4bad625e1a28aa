// The memory that a team's ranks on one node share, so that blocking collectives need no messages.
//
// The ranks go through numbered steps. In each, every rank posts one cache line: the step's number, the
// call's mark and a little data. More data goes in a tray, which the line names. Each has a single
// writer, and a rank has `depth` lines that it uses in turn.
//
// By posting a step, a rank also says that it has finished reading all earlier ones. That is how the others
// know when a line may be used again.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "base/copy_bytes.hpp"
#include "coll/agreement.hpp"
#include "coll/context.hpp"
#include "coll/tray_ring.hpp"
#include "datatype/cursor.hpp"
#include "node/distance.hpp"
#include "node/memory.hpp"
#include "os/mapping.hpp"
#include "os/prefetch.hpp"
#include "p2p/endpoint.hpp"

namespace weft::coll {

class Board final : Waitable, Pinned {
 public:
  static constexpr Size line_capacity = 56;
  static constexpr Size tray_capacity = 64 * KiB;
  static constexpr int most_ranks = 1024;

  // Gives `team` a board for the ranks of `here`, unless one of them cannot map it.
  static Steps set_up(Context here, CollectiveTeam& team);

  Board(CollectiveTeam& team, const CollectiveTeam& here, const SharedBlock& block);
  ~Board();

  // The same on every rank.
  bool is_oversubscribed() const { return is_oversubscribed_; }

  void begin(NumberedCall& turn) { turn_ = &turn; }
  NumberedCall& turn() const { return *turn_; }

  // Where to write `bytes` for the next step. The last step's posts can be read until `post`.
  std::byte* open(Size bytes) {
    if (is_before(all_reached_, step_ + 2 - depth)) [[unlikely]]
      await_laggards();
    last_bytes_ = bytes;
    tray_of_step(step_ + 1) = ring_.end();
    return bytes <= line_capacity ? line(rank, step_ + 1).data : open_tray(bytes);
  }
  // Fills what `open` gave, in the way that reaches the readers fastest.
  void put(std::byte* room, const std::byte* from, Size bytes) {
    if (bytes <= line_capacity)
      copy_bytes(room, from, bytes);
    else
      fill_tray(room, from, bytes);
  }
  void pack(std::byte* room, const Buffer& data, Size offset, Size bytes) {
    if (data.is_contiguous())
      put(room, Buffer::displace(data.start(), offset), bytes);
    else
      Cursor(data, offset).pack(room, bytes);
  }
  void post() { post(last_bytes_); }
  // `total` tells the readers how much the rank has to send. If it is more than was opened, the
  // post has either a tray or no data.
  void post(Size total) {
    Line& own = line(rank, ++step_);
    own.set_total(total);
    if (last_bytes_ > line_capacity) own.name_tray(TrayRing::offset_of(tray_of_step(step_)));
    own.publish(*turn_, step_);
    for (const int other : others_) memory_.wake(other);
    echo_of(rank).store(step_, std::memory_order_relaxed);
    claim_next();
  }
  void post_nothing() {
    open(0);
    post();
  }

  // What a rank that has been awaited gave to `post` in this step.
  Size total_of(int poster) const { return line(poster, step_).total(); }

  void await_one(int poster) { await(poster, poster + 1, step_); }
  void await_lower() { await(0, rank, step_); }
  void await_all() {
    await(0, size, step_);
    all_reached_ = step_;
  }
  // The caller knows that the poster whom it has just awaited had seen all ranks post the step before.
  void note_all_reached_previous() { all_reached_ = step_ - 1; }

  // What a rank that has been awaited posted in this step; `bytes` as it gave them to `open`.
  const std::byte* read(int poster, Size bytes) const { return place(poster, step_, bytes); }

  // For a chain: between `open` and `post`, awaits and reads another rank's post of that same step.
  const std::byte* read_ahead(int poster, Size bytes) {
    await(poster, poster + 1, step_ + 1);
    return place(poster, step_ + 1, bytes);
  }

  // To hold while reading a post. Between two ranks it spoils the post at its end.
  os::SoleReading reading(int poster, Size bytes) const {
    const bool is_sole = size == 2 && poster != rank && bytes > line_capacity && bytes < shm::large_payload;
    return {place(poster, step_, bytes), is_sole ? bytes : 0};
  }

  // Two ranks that both post and both read trade two lines instead, outside the steps. Each writes the line
  // that it has just read, which saves the line's trip back to its writer.
  bool can_trade(Size bytes) const { return size == 2 && bytes <= line_capacity; }
  std::byte* open_trade() const { return traded_line(rank, trades_ + 1).data; }
  const std::byte* trade() {
    Line& own = traded_line(rank, ++trades_);
    own.publish(*turn_, trades_);
    memory_.wake(others_.front());
    const int other = 1 - rank;
    const Line& theirs = traded_line(other, trades_);
    team_.endpoint.progress.wait_until(weft::Awaited({Need::Kind::arrival, &here_, other, turn_->tag}), [&] {
      return theirs.step.load(std::memory_order_acquire) == static_cast<std::uint16_t>(trades_);
    });
    check_call(other, theirs);
    return theirs.data;
  }

  // Sliced reductions work on benches, which are as large as trays but written by all ranks. A chunk
  // stays on its bench for three steps, in each of which all ranks await all.
  int take_bench() { return bench_ = (bench_ + 1) % bench_count; }
  std::byte* bench(int owner, int index) const {
    return trays_of(owner) + TrayRing::capacity + index * tray_capacity;
  }

  // Private memory as large as a tray, for partial results.
  void* spare(int index) const { return spares_.get() + index * tray_capacity; }

  // Checks a block's size as Context::receive_block does, and returns how many of its bytes fit. The error
  // for a block that is cut off is deferred, so that this rank stays in step.
  Size accept(int poster, Size sent, Size capacity) const {
    if (sent == capacity) [[likely]]
      return sent;
    report_block(poster, sent, capacity);
    return std::min(sent, capacity);
  }

  [[noreturn]] void on_unexpected(int receiver, Size sent) const {
    on_unexpected_block({team_, here_, receiver}, *turn_, sent);
  }

  // What a rank gives to itself. The buffers may be one and the same.
  void copy_own(const Buffer& from, const Buffer& to) const {
    const Size bytes = accept(rank, from.size(), to.size());
    if (from.base != to.base || from.type != to.type) copy(from, to, bytes);
  }

  // The others as `origin` numbers them: place 0 is the next rank, round the ring.
  int after(int origin, int place) const {
    return origin + 1 + place - (origin + 1 + place < size ? 0 : size);
  }
  int place_after(int origin, int other) const { return other - origin - 1 + (other > origin ? 0 : size); }

  const int rank;
  const int size;

 private:
  using Step = std::uint32_t;
  static constexpr Step depth = 64;
  static constexpr Size most_claimed = 4 * KiB;
  static constexpr int bench_count = 3;
  static constexpr Size bytes_per_rank = TrayRing::capacity + bench_count * tray_capacity;

  // Apart, because processors fetch lines in pairs.
  struct alignas(2 * cache_line) Line {
    std::byte data[line_capacity];
    std::uint32_t mark;
    std::uint8_t sequence;            // the low bits of the call's number
    std::uint8_t short_total;         // above `line_capacity` if the total is at the front of `data`
    std::atomic<std::uint16_t> step;  // the low bits suffice, as ranks are at most `depth` steps apart

    void publish(const NumberedCall& turn, Step number) {
      mark = turn.mark;
      sequence = static_cast<std::uint8_t>(turn.tag);
      step.store(static_cast<std::uint16_t>(number), std::memory_order_release);
    }
    void set_total(Size bytes) {
      short_total = static_cast<std::uint8_t>(std::min(bytes, line_capacity + 1));
      if (bytes > line_capacity) std::memcpy(data, &bytes, sizeof bytes);
    }
    Size total() const {
      Size bytes = short_total;
      if (bytes > line_capacity) std::memcpy(&bytes, data, sizeof bytes);
      return bytes;
    }

    // A tray's offset lies at the end of the data.
    void name_tray(Size offset) { std::memcpy(std::end(data) - sizeof offset, &offset, sizeof offset); }
    // Within the ring also if the ranks disagree on whether there is a tray.
    Size tray() const {
      Size offset = 0;
      std::memcpy(&offset, std::end(data) - sizeof offset, sizeof offset);
      return TrayRing::offset_of(offset);
    }
  };

  static bool is_before(Step a, Step b) { return static_cast<std::int16_t>(a - b) < 0; }
  static Size trays_offset(int ranks);

  Line& line(int poster, Step step) const { return lines_[poster * depth + step % depth]; }
  bool has_posted(int poster, Step step) const {
    return !is_before(line(poster, step).step.load(std::memory_order_acquire), step);
  }
  std::byte* place(int poster, Step step, Size bytes) const {
    if (bytes <= line_capacity) return line(poster, step).data;
    return trays_of(poster) + line(poster, step).tray();
  }
  Line& traded_line(int poster, Step trade) const { return lines_[size * depth + 1 + (poster + trade) % 2]; }
  // A word that has a line to itself, in place of that line's data.
  std::atomic<Step>& word(int index) const {
    return *reinterpret_cast<std::atomic<Step>*>(lines_[size * depth + index].data);
  }
  std::atomic<Step>& echo_of(int poster) const { return word(3 + poster); }
  // The position in the ring; for a step without a tray, that of the next.
  Size& tray_of_step(Step step) { return trays_by_step_[step % depth]; }
  std::byte* open_tray(Size bytes);
  void fill_tray(std::byte* tray, const std::byte* from, Size bytes);
  std::byte* trays_of(int owner) const { return trays_ + owner * bytes_per_rank; }

  // Takes the next step's memory from the caches of its last readers now, while there is time to spare.
  void claim_next() const {
    os::prefetch_for_writing(&line(rank, step_ + 1));
    if (last_bytes_ <= line_capacity || last_bytes_ > most_claimed || is_far_) return;
    const std::byte* tray = trays_of(rank) + TrayRing::offset_of(ring_.end());
    for (Size offset = 0; offset < last_bytes_; offset += cache_line) os::prefetch_for_writing(tray + offset);
  }

  void wait_for_posts(int first, int end, Step step) {
    awaited_ = {first, end, step};
    team_.endpoint.progress.wait_until(*this, [this] {
      while (awaited_.first < awaited_.end && has_posted(awaited_.first, awaited_.step)) ++awaited_.first;
      return awaited_.first == awaited_.end;
    });
  }
  void await(int first, int end, Step step) {
    wait_for_posts(first, end, step);
    for (int poster = first; poster < end; ++poster) check_call(poster, line(poster, step));
  }
  // Ranks whose earlier calls failed or differed may have taken different numbers of steps.
  void check_call(int poster, const Line& posted) const {
    check_mark({team_, here_, poster}, *turn_, posted.mark);
    if (posted.sequence != static_cast<std::uint8_t>(turn_->tag)) [[unlikely]]
      on_other_sequence_number({team_, here_, poster}, *turn_);
  }
  [[gnu::cold]] void report_block(int poster, Size sent, Size capacity) const;
  void await_laggards();
  void describe(WaitRecord& record) const override;

  struct Awaited {
    int first, end;
    Step step;
  };

  CollectiveTeam& team_;
  const CollectiveTeam& here_;
  NodeMemory& memory_;
  const SharedBlock block_;
  const os::Mapping mapping_;
  Line* const lines_;
  std::byte* const trays_;
  std::vector<int> others_;  // their local indices
  const std::unique_ptr<std::byte[]> spares_;
  NumberedCall* turn_ = nullptr;
  Size last_bytes_ = 0;
  int bench_ = 0;
  shm::Distance distance_;
  bool is_far_ = false;
  bool is_oversubscribed_ = false;
  bool is_in_use_ = false;  // all ranks have mapped it
  Step trades_ = 0;
  Step step_ = 0;
  Step all_reached_ = 0;
  Awaited awaited_{};
  TrayRing ring_;
  std::array<Size, depth> trays_by_step_{};
};

}  // namespace weft::coll
