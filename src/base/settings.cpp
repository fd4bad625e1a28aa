#include "base/settings.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"

namespace weft {
namespace {

constexpr std::string_view setting_prefix = "WEFT_";
// The launcher sets these variables for its ranks. They are not settings.
constexpr std::string_view job_prefix = "WEFT_JOB_";

using setting::BadValue;

Size within(std::optional<Size> value, Size least, Size most) {
  if (!value || *value < least || *value > most) throw BadValue();
  return *value;
}

bool is_one_of(std::string_view word, std::string_view words) {
  return std::ranges::count(split(words, ','), word) > 0;
}

std::vector<std::string_view> weft_variables(const char* const* environment) {
  std::vector<std::string_view> found;
  for (; *environment; ++environment) {
    const std::string_view entry = *environment;
    if (entry.starts_with(setting_prefix) && !entry.starts_with(job_prefix)) found.push_back(entry);
  }
  return found;
}

// An empty value counts as unset, as shells and job scripts expect.
std::string_view value_of(std::string_view name, std::span<const std::string_view> variables,
                          std::string_view fallback) {
  for (const std::string_view entry : variables) {
    if (!entry.starts_with(name) || !entry.substr(name.size()).starts_with('=')) continue;
    if (const auto value = trim(entry.substr(name.size() + 1)); !value.empty()) return value;
  }
  return fallback;
}

template <class Kind>
typename Kind::Value read_setting(const Kind& kind, std::string_view name, std::string_view text) {
  try {
    return kind.parse(text);
  } catch (const BadValue&) {
    fail(ErrorClass::other, "{} is '{}', but must be {}", name, text, kind.expected());
  }
}

}  // namespace

namespace setting {

bool Flag::parse(std::string_view text) {
  std::string word(text);
  for (char& letter : word) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (is_one_of(word, "1,yes,on,true")) return true;
  if (is_one_of(word, "0,no,off,false")) return false;
  throw BadValue();
}

Size Number::parse(std::string_view text) const { return within(parse_integer(text), least, most); }
std::string Number::expected() const { return fmt::format("a number from {} to {}", least, most); }

Size ByteCount::parse(std::string_view text) const {
  const std::size_t suffix =
      text.empty() ? std::string_view::npos : std::string_view("KMGkmg").find(text.back());
  if (suffix == std::string_view::npos) return within(parse_integer(text), least, most);
  const Size unit = KiB << 10 * (suffix % 3);
  text.remove_suffix(1);
  return within(within(parse_integer(text), 0, most / unit) * unit, least, most);
}
std::string ByteCount::expected() const {
  return fmt::format("bytes from {} to {}, with an optional K, M or G", least, most);
}

double Seconds::parse(std::string_view text) {
  constexpr double longest = 1e9;
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !(value >= 0 && value <= longest))
    throw BadValue();
  return value;
}

std::string FlagOrFile::parse(std::string_view text) const {
  const std::filesystem::path file(text);
  if (is_one_of(file.extension().native(), endings)) return std::filesystem::absolute(file);
  return Flag::parse(text) ? "1" : "";
}
std::string FlagOrFile::expected() const {
  return fmt::format("0, 1 or a file ending in one of {}", endings);
}

std::string Choice::parse(std::string_view text) const {
  if (!is_one_of(text, words)) throw BadValue();
  return std::string(text);
}
std::string Choice::expected() const { return fmt::format("one of {}", words); }

std::vector<std::string> Items::parse(std::string_view text) const {
  std::vector<std::string> items;
  for (const std::string_view item : split(text, ',')) {
    if (!words.empty() && !is_one_of(item, words)) throw BadValue();
    items.emplace_back(item);
  }
  return items;
}
std::string Items::expected() const {
  return words.empty() ? "a list with commas" : fmt::format("a list drawn from {}", words);
}

}  // namespace setting

Settings Settings::read(const char* const* environment) {
  const auto variables = weft_variables(environment);
  Settings settings;
#define WEFT_SETTING(field, name, kind, fallback, help) \
  settings.field = read_setting(setting::kind, name, value_of(name, variables, fallback));
#include "base/settings.def"
  return settings;
}

Settings Settings::defaults() {
  const char* const none = nullptr;
  return read(&none);
}

std::vector<std::string> misspelt_settings(const char* const* environment) {
  static constexpr std::string_view names[] = {
#define WEFT_SETTING(field, name, kind, fallback, help) name,
#include "base/settings.def"
  };
  std::vector<std::string> notes;
  for (const std::string_view entry : weft_variables(environment)) {
    const std::string_view name = entry.substr(0, entry.find('='));
    if (std::ranges::count(names, name) > 0) continue;
    const auto nearest = nearest_word(name, names);
    notes.push_back(
        fmt::format("{} is not a setting and is ignored; {}", name,
                    nearest ? fmt::format("did you mean {}?", *nearest) : "`weft info` lists the settings"));
  }
  return notes;
}

}  // namespace weft
