#include "rma/regions.hpp"

namespace weft::rma {

void Regions::attach(std::uint64_t address, Size size, Device* device) {
  if (size == 0) {
    empty_.insert(address);
    return;
  }
  const std::uint64_t end = address + size;
  if (end < address)
    fail(ErrorClass::rma_attach, "the {} bytes at {:#x} run past the end of memory", size, address);
  const auto next = by_end_.upper_bound(address);
  if (next != by_end_.end() && next->second.address < end)
    fail(ErrorClass::rma_attach, "the {} bytes at {:#x} overlap the {} bytes that are attached at {:#x}",
         size, address, next->first - next->second.address, next->second.address);
  by_end_.emplace_hint(next, end, Region{address, device});
  may_be_on_device_ = may_be_on_device_ || device;
}

void Regions::detach(std::uint64_t address) {
  if (const auto empty = empty_.find(address); empty != empty_.end()) {
    empty_.erase(empty);
    return;
  }
  const auto found = by_end_.upper_bound(address);
  if (found == by_end_.end() || found->second.address != address)
    fail(ErrorClass::base, "no region is attached at {:#x}; pass the base that MPI_Win_attach got", address);
  withdraw(found->second);
  by_end_.erase(found);
  recent_ = {};
}

void Regions::detach_all() {
  for (const auto& entry : by_end_) withdraw(entry.second);
  by_end_.clear();
  empty_.clear();
  recent_ = {};
}

void Regions::withdraw(const Region& region) {
  for (const Exposure& exposure : region.exposures) exposure.transport->withdraw(exposure.key);
}

bool Regions::search(std::uint64_t address, Size length) const {
  const std::uint64_t end = address + length;
  if (end < address) return false;
  std::uint64_t reached = address;
  for (auto next = by_end_.upper_bound(address); reached < end; ++next) {
    if (next == by_end_.end() || next->second.address > reached) return false;
    reached = next->first;
    recent_ = {next->second.address, reached - next->second.address};
  }
  return true;
}

Device* Regions::find_device(std::uint64_t address) const {
  const auto found = by_end_.upper_bound(address);
  return found == by_end_.end() ? nullptr : found->second.device;
}

std::optional<Run> Regions::first_outside(Runs runs) const {
  for (const Run& run : runs) {
    const std::uint64_t last = run.address_of(run.count - 1);
    const std::uint64_t low = std::min(run.address, last);
    if (covers(low, static_cast<Size>(std::max(run.address, last) - low + run.length))) continue;
    for (Size i = 0; i < run.count; ++i)
      if (!covers(run.address_of(i), run.length)) return Run{run.address_of(i), run.length};
  }
  return std::nullopt;
}

std::optional<RemoteKey> Regions::key_for(std::uint64_t address, Size length, Transport& transport) {
  const auto found = by_end_.upper_bound(address);
  if (found == by_end_.end() || found->second.address > address || found->first < address + length)
    return std::nullopt;
  Region& region = found->second;
  if (region.device) return std::nullopt;
  for (const Exposure& exposure : region.exposures)
    if (exposure.transport == &transport) return exposure.key;
  const std::optional<RemoteKey> key =
      transport.expose({pointer_to(region.address), found->first - region.address});
  if (key) region.exposures.push_back({&transport, *key});
  return key;
}

}  // namespace weft::rma
