#include "gpu/gpus.hpp"

namespace weft::gpu {

// cudaMemcpy and cudaMemset may return before they have written device memory. Programs pass such a buffer to
// MPI at once, because other MPIs make those calls block. At an allocation's first use one may still be under
// way. The wait for it is bounded, since the default stream may also hold a kernel that waits for this rank.
Context* Gpus::context_at(Address address) {
  constexpr os::Nanoseconds longest_wait = 50 * os::millisecond;
  const std::optional<Allocation> found = driver_->allocation_at(address);
  if (!found || !found->is_on_device) return nullptr;
  Context& context = context_for(*found);
  if (found->has_blocking_copies) return &context;
  const Context::Current driver(context);
  const os::Nanoseconds deadline = clock_.now() + longest_wait;
  if (driver->make_copies_block(*found))
    while (!driver->is_default_stream_idle() && clock_.now() < deadline) os::relax();
  return &context;
}

Context& Gpus::context_for(const Allocation& allocation) {
  const ContextHandle handle =
      allocation.context != ContextHandle::none ? allocation.context : driver_->context_on(allocation.device);
  for (Context& known : contexts_)
    if (known.handle == handle && known.is_alive()) return known;
  close_contexts(/*only_if_gone=*/true);
  return contexts_.emplace_back(*driver_, handle, allocation.device);
}

void Gpus::close_contexts(bool only_if_gone) {
  contexts_.remove_if([&](Context& context) {
    if (only_if_gone && context.is_alive()) return false;
    imports.forget(context);
    context.close();
    return true;
  });
}

bool Gpus::poll(Sink&) {
  bool worked = false;
  for (Context& context : contexts_) worked |= context.poll();
  if (++polls_ % 1024 == 0) close_expired_mappings();
  return worked;
}

// The end of a copy wakes nobody.
bool Gpus::prepare_to_sleep(Wakeup& wakeup) {
  close_expired_mappings();
  if (needs_polling()) wakeup.sleep_at_most(20 * os::microsecond);
  return true;
}

bool Gpus::needs_polling() const { return std::ranges::any_of(contexts_, &Context::is_busy); }

void Gpus::close_expired_mappings() {
  if (!imports.has_mappings() || clock_.now() < next_expiry_check_) return;
  next_expiry_check_ = clock_.now() + 100 * os::millisecond;
  imports.close_expired();
}

}  // namespace weft::gpu
