// The pinned host buffers through which large messages leave or reach a GPU, one piece in each.
//
// Their number is fixed, and transfers take turns. Sends and receives have a pool each: a receive keeps its
// slot until the sender has found one, so with one pool two ranks could wait for each other.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "base/list.hpp"
#include "os/mapping.hpp"

namespace weft::gpu {

class Context;

inline constexpr Size slot_size = MiB;

// A message has at least four pieces, so that its copies overlap its transfer, unless they would be so small
// that starting a copy took longer than making it.
constexpr Size piece_size(Size message) {
  return std::clamp(round_up(message / 4, 4 * KiB), 128 * KiB, slot_size);
}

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

}  // namespace weft::gpu
