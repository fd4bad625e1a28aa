// The contexts that are derived for a fixed purpose. Those of next_context() count up from 0 instead.
#pragma once

#include <cstdint>
#include <string_view>

#include "p2p/team.hpp"

namespace weft {

enum class Purpose : std::uint64_t {
  world = std::uint64_t{1} << 63,
  self,
  collectives,
  bootstrap,
  subgroup,
  leaders,
  invention,
  partitions,
  string_tag,
  farewell,
  nonblocking_collectives,
  start,
};

constexpr ContextId derive_context(ContextId parent, Purpose purpose) {
  return derive_context(parent, static_cast<std::uint64_t>(purpose));
}

constexpr ContextId derive_context(ContextId parent, Purpose purpose, std::uint64_t salt) {
  return derive_context(derive_context(parent, purpose), salt);
}

constexpr ContextId context_of_tag(std::string_view tag) {
  ContextId context = derive_context(ContextId{}, Purpose::string_tag);
  for (const char letter : tag) context = derive_context(context, static_cast<unsigned char>(letter));
  return context;
}

}  // namespace weft
