// Small helpers for the text that users write and read.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/types.hpp"

namespace weft {

std::string_view trim(std::string_view text);

// The trimmed pieces between separators, without the empty ones.
std::vector<std::string_view> split(std::string_view text, char separator);

// Returns nothing unless all of `text` is a decimal integer.
std::optional<Size> parse_integer(std::string_view text);

// The candidate of which `word` is most likely a misspelling, if any is close.
std::optional<std::string_view> nearest_word(std::string_view word,
                                             std::span<const std::string_view> candidates);

}  // namespace weft
