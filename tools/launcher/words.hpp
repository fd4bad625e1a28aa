// Small helpers for the text of mpiexec and `weft`.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "base/types.hpp"

namespace weft {

inline bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return text.starts_with(start); });
}

// "1 rank", "2 ranks".
inline std::string count_words(Size count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace weft
