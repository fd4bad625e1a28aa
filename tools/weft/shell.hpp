// Quoting for the commands that `weft` runs through a shell.
#pragma once

#include <string>
#include <string_view>

namespace weft::tool {

inline std::string shell_quoted(std::string_view word) {
  std::string text = "'";
  for (const char c : word) text += c == '\'' ? "'\\''" : std::string(1, c);
  return text + "'";
}

}  // namespace weft::tool
