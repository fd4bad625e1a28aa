#include "rma/targets.hpp"

namespace weft::rma {

Target& Targets::look_up(int rank) { return all_.try_emplace(rank, Target{rank}).first->second; }

MemoryInfo Targets::info_of(int rank) {
  if (memory_.flavor() == Flavor::dynamic) return {};
  if (rank == team_.rank) return memory_.own_info();
  if (const MemoryInfo* known = memory_.info_if_known(rank)) return *known;
  return origin_engine_.locate(origin_engine_.channel_to(rank), nullptr, Action::locate);
}

void Targets::locate(Target& target) {
  if (target.is_known) return;
  const MemoryInfo info = info_of(target.rank);
  if (target.is_known) return;  // another thread was quicker
  const std::optional<View> view = memory_.map(target.rank, info);
  target.info = info;
  target.is_mapped = view.has_value();
  target.view = view.value_or(View{});
  if (!view) target.channel = &origin_engine_.channel_to(target.rank);
  target.is_known = true;
}

}  // namespace weft::rma
