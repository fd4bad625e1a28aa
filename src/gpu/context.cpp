#include "gpu/context.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include "datatype/walk.hpp"

namespace weft::gpu {
namespace {

constexpr Size bounce_size = 512 * KiB;

Address address_of(const std::byte* pointer) { return reinterpret_cast<Address>(pointer); }

LayoutSlice bounced_part(const LayoutSlice& whole, Size done) {
  return {whole.layout, whole.base, whole.offset + done, std::min(bounce_size, whole.length - done)};
}

// The driver pipelines one long run by itself, and copies it directly if the host's end is pinned.
bool needs_bounce(const LayoutSlice& slice) { return slice.length <= bounce_size || !slice.layout.is_run(); }

}  // namespace

// A slot is ordinary memory and not the driver's, so that an adapter's registration of it can be cached.
Slots::Slot Slots::take() {
  if (free_.empty()) {
    std::byte* const start = memory_.emplace_back(os::Mapping::anonymous(slot_size)).data();
    ::madvise(start, slot_size, MADV_DONTFORK);  // copy-on-write would part the process from the pinned pages
    Context::Current(context_)->pin(mutable_bytes_at(start, slot_size));
    free_.push_back(start);
  }
  Slot slot(free_.back(), {this});
  free_.pop_back();
  return slot;
}

void Slots::clear(bool is_context_alive) {
  for (std::byte* slot : free_)
    if (is_context_alive) Context::Current(context_)->unpin(slot);
  free_.clear();
  memory_.clear();
}

Context::Context(Driver& driver, ContextHandle own, int on_device)
    : handle(own), device(on_device), driver_(driver) {
  const Current current(*this);
  for (StreamHandle* stream : {&queues_[0].stream, &queues_[1].stream, &blocking_stream_})
    *stream = driver_.make_stream();
  bounce_buffer_ = driver_.allocate_pinned(bounce_size);
  bounce_id_ = driver_.allocation_at(address_of(bounce_buffer_)).value_or(Allocation{}).id;
}

// Asking about the context itself could crash if it is gone.
bool Context::is_alive() const {
  const std::optional<Allocation> found = driver_.allocation_at(address_of(bounce_buffer_));
  return found && found->id == bounce_id_;
}

void Context::close() {
  const bool was_alive = is_alive();
  for (Queue& each : queues_) each.slots.clear(was_alive);
  if (!was_alive) return;
  const Current current(*this);
  for (const EventHandle event : spare_events_) driver_.destroy(event);
  for (const StreamHandle stream : {queues_[0].stream, queues_[1].stream, blocking_stream_})
    driver_.destroy(stream);
  driver_.free_pinned(std::exchange(bounce_buffer_, nullptr));
}

void Context::copy_out(const LayoutSlice& from, std::byte* packed) {
  if (!needs_bounce(from)) return copy(Direction::out, from, address_of(packed));
  for (Size done = 0; done < from.length; done += bounce_size) {
    const LayoutSlice part = bounced_part(from, done);
    copy(Direction::out, part, address_of(bounce_buffer_));
    std::memcpy(packed + done, bounce_buffer_, part.length);
  }
}

void Context::copy_in(const LayoutSlice& to, const std::byte* packed) {
  if (!needs_bounce(to)) return copy(Direction::in, to, address_of(packed));
  for (Size done = 0; done < to.length; done += bounce_size) {
    const LayoutSlice part = bounced_part(to, done);
    std::memcpy(bounce_buffer_, packed + done, part.length);
    copy(Direction::in, part, address_of(bounce_buffer_));
  }
}

void Context::copy(Direction direction, const LayoutSlice& slice, Address packed) {
  const Current current(*this);
  enqueue(direction, slice, packed, blocking_stream_);
  driver_.wait_for(blocking_stream_);
}

void Context::start(Direction direction, const Buffer& buffer, Size offset, Address packed, Size length,
                    Completion& done) {
  const Current current(*this);
  Queue& chosen = queue(direction);
  enqueue(direction, {*BufferLayout(buffer), buffer.base, offset, length}, packed, chosen.stream);
  if (spare_events_.empty()) spare_events_.push_back(driver_.make_event());
  driver_.record(spare_events_.back(), chosen.stream);
  chosen.copies.emplace_back(spare_events_.back(), &done);
  spare_events_.pop_back();
}

void Context::enqueue(Direction direction, const LayoutSlice& slice, Address packed, StreamHandle stream) {
  for_each_row_copy(slice, packed, [&](const RowCopy& rows) { enqueue(rows, direction, stream); });
}

// `rows` is a copy that packs. The driver refuses strides that are negative or huge, and a copy that spans
// two allocations at either end, as a datatype with absolute addresses may. Such a copy is cut up. So is one
// whose rows lead from pageable memory to a GPU, since the driver would take them all for the host's.
void Context::enqueue(RowCopy rows, Direction direction, StreamHandle stream) {
  const RowCopy unpacking{rows.from, rows.to, rows.length, rows.count, rows.from_stride, rows.to_stride};
  const bool is_mixed = rows.count > 1 && !driver_.allocation_at(rows.from) &&
                        driver_.allocation_at(rows.from + (rows.count - 1) * rows.from_stride);
  if (!is_mixed && driver_.start_copy(direction == Direction::out ? rows : unpacking, stream)) return;
  if (rows.count > 1) {
    for (; rows.count > 0; --rows.count, rows.to += rows.to_stride, rows.from += rows.from_stride)
      enqueue({rows.to, rows.from, rows.length}, direction, stream);
    return;
  }
  const auto room_at = [&](Address address) {
    const std::optional<Allocation> found = driver_.allocation_at(address);
    return found ? std::min<Size>(found->start + found->size - address, rows.length) : rows.length;
  };
  const Address tight = room_at(rows.to) < room_at(rows.from) ? rows.to : rows.from;
  const Size head = room_at(tight);
  if (head == rows.length ||
      (driver_.allocation_at(tight)->is_on_device && !driver_.allocation_at(tight + head)))
    return driver_.end_job(fmt::format(
        "cannot copy {} bytes {} GPU memory at {:#x}: {}. Check the count and the datatype, and that the "
        "buffer has not been freed",
        rows.length, (direction == Direction::out) == (tight == rows.from) ? "from" : "to", tight,
        head < rows.length ? fmt::format("the allocation ends after {}", head) : "the driver refuses"));
  enqueue({rows.to, rows.from, head}, direction, stream);
  enqueue({rows.to + head, rows.from + head, rows.length - head}, direction, stream);
}

bool Context::poll() {
  bool worked = can_serve();
  for (Queue& each : queues_) {
    while (!each.copies.empty() && Current(*this)->has_happened(each.copies.front().first)) {
      const auto [event, done] = each.copies.front();
      each.copies.pop_front();
      spare_events_.push_back(event);
      done->on_transferred(true);
      worked = true;
    }
    each.slots.serve();
  }
  return worked;
}

}  // namespace weft::gpu
