// Context ids for fixed purposes. Their salts start at 2^63, so they never equal one of next_context()'s.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "p2p/team.hpp"

namespace weft {

enum class ContextPurpose : std::uint64_t {
  world = std::uint64_t{1} << 63,
  self,
  collectives,
  bootstrap,
  subgroup,
  leaders,
  unique,
  partitions,
  string_tag,
  finalize,
  nonblocking_collectives,
  start,
  check,
  shrink,
};

constexpr ContextId derive_context(ContextId parent, ContextPurpose purpose) {
  return derive_context(parent, static_cast<std::uint64_t>(purpose));
}

constexpr ContextId derive_context(ContextId parent, ContextPurpose purpose, std::uint64_t salt) {
  return derive_context(derive_context(parent, purpose), salt);
}

// A communicator's own context, and those of its two collective teams.
constexpr std::array<ContextId, 3> contexts_of(ContextId communicator) {
  return {communicator, derive_context(communicator, ContextPurpose::collectives),
          derive_context(communicator, ContextPurpose::nonblocking_collectives)};
}

constexpr ContextId context_of_tag(std::string_view tag) {
  ContextId context = derive_context(ContextId{}, ContextPurpose::string_tag);
  for (const char character : tag) context = derive_context(context, static_cast<unsigned char>(character));
  return context;
}

}  // namespace weft
