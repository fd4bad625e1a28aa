#include "gpu/ipc.hpp"

namespace weft::gpu {

// Of the allocations that are remembered for one process.
constexpr std::size_t most_allocations = 1024;
// Opening and closing a handle take about as long as sending this much through the host.
constexpr Size worth_one_mapping = 8 * MiB;
// A lifetime grows each time that it turns out to have been too short.
constexpr os::Nanoseconds first_lifetime = 250 * os::millisecond, longest_lifetime = 64 * os::second;

// A program that frees buffers allocates others, so a new export is the time to look for freed ones.
Offer Exports::offer(const Buffer& data) {
  const Allocation allocation = driver_.allocation_at(data.address()).value_or(Allocation{});
  const auto offset = static_cast<Size>(data.address() - allocation.start);
  if (!allocation.is_exportable || data.size() > allocation.size - offset) return {};
  if (!by_id_.contains(allocation.id)) {
    const bool is_full = by_id_.size() >= most_allocations;
    const auto is_gone = [&](const auto& known) {
      return is_full || driver_.allocation_at(known.second.start).value_or(Allocation{}).id != known.first;
    };
    if (std::erase_if(by_id_, is_gone) > 0) ++frees_;
    by_id_[allocation.id] = {allocation.start,
                             Context::Current(Context::of(data))->export_handle(allocation.start)};
  }
  const std::optional<IpcHandle>& handle = by_id_[allocation.id].handle;
  return handle ? Offer{*handle, allocation.id, offset, frees_} : Offer{};
}

Imports::Mapping Imports::map(Context& context, ProcessId process, const Offer& offer, Size bytes) {
  if (offer.allocation == 0 || importer_on_.emplace(context.device, &context).first->second != &context)
    return nullptr;
  Owner& owner = owners_[process];
  if (offer.frees > owner.frees) {
    owner.frees = offer.frees;
    for (auto& [id, other] : owner.by_id)
      if (id != offer.allocation) other.users > 0 ? void(other.lifetime = 0) : unmap(other);
    if (owner.by_id.size() > most_allocations)
      std::erase_if(owner.by_id,
                    [](const auto& known) { return !known.second.start && !known.second.users; });
  }
  const auto [entry, is_new] = owner.by_id.try_emplace(offer.allocation);
  Import& import = entry->second;
  if (import.is_refused || (is_new && bytes < worth_one_mapping)) return nullptr;
  if (import.start == 0) {
    import.start = Context::Current(context)->open_handle(offer.handle).value_or(0);
    import.is_refused = import.start == 0;
    if (import.is_refused) return nullptr;
    import.context = &context;
    import.lifetime = std::min(4 * import.lifetime, longest_lifetime);
    ++mappings_;
  }
  if (import.context != &context) return nullptr;
  if (!is_new) import.lifetime = std::max(import.lifetime, first_lifetime);
  ++import.users;
  return {&import, {this}};
}

void Imports::release(Import& import) {
  import.expires_at = clock_.now() + import.lifetime;
  if (--import.users == 0 && import.lifetime == 0) unmap(import);
}

void Imports::unmap(Import& import) {
  if (import.start == 0) return;
  if (import.context->is_alive()) Context::Current(*import.context)->close_handle(import.start);
  import.start = 0;
  import.context = nullptr;  // a window may still hold the import, and a new context may get the address
  --mappings_;
}

void Imports::close_expired() {
  const os::Nanoseconds now = clock_.now();
  for (auto& [process, owner] : owners_)
    for (auto& [id, import] : owner.by_id)
      if (import.users == 0 && now >= import.expires_at) unmap(import);
}

void Imports::forget(const Context& context) {
  std::erase_if(importer_on_, [&](const auto& entry) { return entry.second == &context; });
  for (auto& [process, owner] : owners_)
    for (auto& [id, import] : owner.by_id)
      if (import.context == &context) unmap(import);
}

}  // namespace weft::gpu
