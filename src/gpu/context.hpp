// One of the program's GPU contexts, with the streams and the pinned memory that Weft has in it. It is the
// Device of every buffer that was allocated there.
#pragma once

#include <deque>

#include "base/function_ref.hpp"
#include "base/list.hpp"
#include "datatype/buffer.hpp"
#include "gpu/driver.hpp"
#include "os/mapping.hpp"
#include "transport/transport.hpp"

namespace weft::gpu {

class Context;

enum class Direction : std::uint8_t { out, in };  // out of the buffer, or into it

// Cuts a layout into few 2-D copies, since each call of the driver takes microseconds.
// Visits the copies that pack `slice` to `packed`. With their ends swapped, they unpack it.
void for_each_row_copy(const LayoutSlice& slice, Address packed, FunctionRef<void(const RowCopy&)> visit);

inline constexpr Size slot_size = MiB;

// A message has at least four pieces, so that its copies overlap its transfer, unless they would be so small
// that starting a copy took longer than making it.
constexpr Size piece_size(Size message) {
  return std::clamp(round_up(message / 4, 4 * KiB), 128 * KiB, slot_size);
}

// The pinned host buffers through which large messages leave or reach a GPU, one piece in each.
//
// Their number is fixed, and transfers take turns. Sends and receives have a pool each: a receive keeps its
// slot until the sender has found one, so with one pool two ranks could wait for each other.
class Slots : NonMovable {
  struct GiveBack {
    void operator()(std::byte* slot) const { pool->free_.push_back(slot); }
    Slots* pool;
  };

 public:
  using Slot = std::unique_ptr<std::byte, GiveBack>;

  class Waiter : public Hook<Waiter> {
   public:
    virtual void on_slot(Slot slot) = 0;

   protected:
    ~Waiter() = default;
  };

  explicit Slots(Context& context) : context_(context) {}

  // on_slot is called now or from `serve`.
  void request(Waiter& waiter) {
    waiters_.empty() && has_slot() ? waiter.on_slot(take()) : waiters_.push_back(waiter);
  }
  bool can_serve() const { return !waiters_.empty() && has_slot(); }
  void serve() {
    while (can_serve()) waiters_.pop_front().on_slot(take());
  }
  // Frees the memory. Destroying the context has unpinned it, unless `is_context_alive`.
  void clear(bool is_context_alive);

 private:
  static constexpr std::size_t most_slots = 16;

  bool has_slot() const { return !free_.empty() || memory_.size() < most_slots; }
  Slot take();

  Context& context_;
  std::vector<os::Mapping> memory_;
  std::vector<std::byte*> free_;
  List<Waiter, Waiter> waiters_;
};

class Context final : public Device, NonMovable {
 public:
  // Makes the context current on this thread while it lives, and gives access to the driver.
  class Current : NonMovable {
   public:
    explicit Current(const Context& context)
        : driver_(context.driver_), has_entered_(driver_.enter(context.handle)) {}
    ~Current() {
      if (has_entered_) driver_.leave();
    }
    Driver* operator->() const { return &driver_; }

   private:
    Driver& driver_;
    const bool has_entered_;
  };

  Context(Driver& driver, ContextHandle own, int on_device);
  static Context& of(const Buffer& buffer) { return static_cast<Context&>(*buffer.device); }

  // False once it is closed, or the program has destroyed or reset it. Its handle may then name another.
  bool is_alive() const;
  // Gives back what it holds. No copy may be under way.
  void close();

  void copy_out(const LayoutSlice& from, std::byte* packed) override;
  void copy_in(const LayoutSlice& to, const std::byte* packed) override;
  void copy_out_to_device(const LayoutSlice& from, Address packed) override {
    copy(Direction::out, from, packed);
  }
  void copy_in_from_device(const LayoutSlice& to, Address packed) override {
    copy(Direction::in, to, packed);
  }

  // Starts a copy of `length` > 0 packed bytes of `buffer`, from `offset` on. `packed` is pinned or on a
  // device. `done` is called from `poll`.
  void start(Direction direction, const Buffer& buffer, Size offset, Address packed, Size length,
             Completion& done);
  Slots& slots(Direction direction) { return queue(direction).slots; }

  // True if anything happened.
  bool poll();
  bool is_busy() const { return can_serve() || !queues_[0].copies.empty() || !queues_[1].copies.empty(); }

  const ContextHandle handle;
  const int device;

 private:
  // A GPU copies in both directions at once, so each has a stream.
  struct Queue {
    Slots slots;
    StreamHandle stream{};
    std::deque<std::pair<EventHandle, Completion*>> copies = {};
  };

  Queue& queue(Direction direction) { return queues_[static_cast<int>(direction)]; }
  bool can_serve() const { return queues_[0].slots.can_serve() || queues_[1].slots.can_serve(); }
  void copy(Direction direction, const LayoutSlice& slice, Address packed);
  void enqueue(Direction direction, const LayoutSlice& slice, Address packed, StreamHandle stream);
  void enqueue(RowCopy rows, Direction direction, StreamHandle stream);

  Driver& driver_;
  Queue queues_[2]{{Slots(*this)}, {Slots(*this)}};
  StreamHandle blocking_stream_{};  // for the copies that a call waits for
  std::vector<EventHandle> spare_events_;
  std::byte* bounce_buffer_ = nullptr;  // pinned; the driver frees it with the context
  std::uint64_t bounce_id_ = 0;
};

}  // namespace weft::gpu
