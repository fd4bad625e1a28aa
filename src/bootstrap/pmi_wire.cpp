#include "bootstrap/pmi_wire.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace weft::pmi {

constexpr std::string_view hex_digits = "0123456789abcdef";

std::string_view Line::field(std::string_view name) const {
  for (std::string_view rest = trim(text_); !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find(' '));
    if (word.starts_with(name) && word.substr(name.size()).starts_with('='))
      return word.substr(name.size() + 1);
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
  return {};
}

int Line::number(std::string_view name, int least, int most) const {
  const auto value = parse_integer(field(name));
  if (!value || *value < least || *value > most)
    fail(ErrorClass::other, "the PMI message '{:.80}' has no valid {}", text_, name);
  return static_cast<int>(*value);
}

void LineReader::add(std::string_view bytes) {
  if (unread_.size() + bytes.size() > longest_line)
    fail(ErrorClass::other, "a PMI message is longer than {} bytes", longest_line);
  unread_ += bytes;
}

std::optional<Line> LineReader::next() {
  const std::size_t end = unread_.find('\n');
  if (end == std::string::npos) return std::nullopt;
  Line line(unread_.substr(0, end));
  unread_.erase(0, end + 1);
  return line;
}

std::string to_hex(std::string_view bytes) {
  std::string digits;
  for (const unsigned char byte : bytes) digits += {hex_digits[byte / 16], hex_digits[byte % 16]};
  return digits;
}

std::string from_hex(std::string_view digits) {
  if (digits.size() % 2 != 0 || digits.find_first_not_of(hex_digits) != std::string_view::npos)
    fail(ErrorClass::other, "the PMI value '{:.80}' is not hexadecimal", digits);
  std::string bytes;
  for (std::size_t i = 0; i < digits.size(); i += 2)
    bytes += static_cast<char>(hex_digits.find(digits[i]) * 16 + hex_digits.find(digits[i + 1]));
  return bytes;
}

}  // namespace weft::pmi
