#include "launcher/output_format.hpp"

#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "base/error.hpp"

namespace weft::launcher {
namespace {

std::string_view stream_name(int descriptor) { return descriptor == STDOUT_FILENO ? "stdout" : "stderr"; }

std::string date_and_time() {
  const std::time_t seconds = std::time(nullptr);
  std::tm local{};
  char text[32];
  return {text, std::strftime(text, sizeof text, "%a %b %e %T %Y", ::localtime_r(&seconds, &local))};
}

}  // namespace

std::string expand_pattern(std::string_view pattern, const Plan& plan, int rank, int descriptor,
                           Size seconds) {
  std::string text;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '%' || i + 1 == pattern.size()) {
      text += pattern[i];
      continue;
    }
    switch (pattern[++i]) {
      case 'r': text += std::to_string(rank); break;
      case 'R':
        text += fmt::format("{:0{}}", rank, std::to_string(plan.placement.rank_count()).size());
        break;
      case 'h': text += plan.hosts[plan.placement.node_of(rank)]; break;
      case 'p': text += std::to_string(plan.placement.node_of(rank)); break;
      case 'g': text += '0'; break;
      case 't': text += std::to_string(seconds); break;
      case 'T': text += date_and_time(); break;
      case 's': text += stream_name(descriptor); break;
      case '%': text += '%'; break;
      default: text += pattern.substr(i - 1, 2);
    }
  }
  return text;
}

std::string literal_pattern(std::string_view text) {
  std::string pattern;
  for (const char letter : text) pattern.append(letter == '%' ? 2 : 1, letter);
  return pattern;
}

std::string as_xml(int rank, int descriptor, std::string_view bytes) {
  std::string xml;
  while (!bytes.empty()) {
    const std::string_view line = bytes.substr(0, std::min(bytes.find('\n'), bytes.size() - 1) + 1);
    bytes.remove_prefix(line.size());
    xml += fmt::format("<{} rank=\"{}\">", stream_name(descriptor), rank);
    for (const unsigned char letter : line) {
      if (letter < ' ' || letter > '~' || letter == '&' || letter == '<' || letter == '>')
        xml += fmt::format("&#{:03};", int{letter});
      else
        xml += static_cast<char>(letter);
    }
    xml += fmt::format("</{}>\n", stream_name(descriptor));
  }
  return xml;
}

}  // namespace weft::launcher
