// Registers the program's memory with the rails that are in use.
#pragma once

#include <bitset>

#include "transport/context.hpp"
#include "transport/registration/cache.hpp"
#include "transport/verbs/rail.hpp"

namespace weft::verbs {

struct Region final : RegisteredRegion {
  RemoteKey remote_key() const override {
    RemoteKey key;
    for (std::size_t rail = 0; rail < most_rails; ++rail)
      if (on_rail[rail]) key.words[rail / 2] |= std::uint64_t{~on_rail[rail]->rkey} << rail % 2 * 32;
    return key;
  }

  std::array<Owned<ibv_mr>, most_rails> on_rail;  // null for a rail that is unused or has an outage
};

// The part of `key` for the peer's rail of this index; nothing if the memory is not registered there.
// Keys are stored inverted, because 0 is a valid key on some adapters and here means none.
inline std::optional<std::uint32_t> key_for_rail(const RemoteKey& key, std::size_t rail) {
  const auto part = static_cast<std::uint32_t>(key.words[rail / 2] >> rail % 2 * 32);
  return part == 0 ? std::nullopt : std::optional(~part);
}

class Registrations final : public RegistrationCache {
 public:
  Registrations(const TransportContext& context, const std::vector<std::unique_ptr<Rail>>& rails)
      : RegistrationCache(context.settings().verbs_cache), rails_(rails) {}

  Ref<Region> acquire(Bytes memory) { return Ref(static_cast<Region*>(acquire_region(memory).get())); }
  // Notes that a link has a lane on this rail. Until the first call, every rail counts as used.
  void use_rail(std::size_t index) { used_.set(index); }

 private:
  Ref<RegisteredRegion> make_region() override { return make_ref<Region>(); }
  int complete(RegisteredRegion& region) override {
    const int access = region.is_writable ? full_access : IBV_ACCESS_REMOTE_READ;
    void* start = reinterpret_cast<void*>(region.range.start);
    int error = ENODEV;
    for (std::size_t i = 0; i < rails_.size(); ++i) {
      if (rails_[i]->outage() || (used_.any() && !used_[i])) continue;
      Owned<ibv_mr>& on_rail = static_cast<Region&>(region).on_rail[i];
      if (!on_rail)
        on_rail.reset(register_memory(rails_[i]->domain.get(), start, region.range.size(), access));
      if (!on_rail) return errno;
      error = 0;
    }
    return error;
  }

  const std::vector<std::unique_ptr<Rail>>& rails_;
  std::bitset<most_rails> used_;
};

}  // namespace weft::verbs
