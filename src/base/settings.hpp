// The WEFT_* environment variables. Each is declared once, in settings.def, from which come the fields of
// Settings, `weft info`, the reference page and the errors for a bad value or a misspelt name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/types.hpp"

namespace weft {

// The kinds of setting. Each gives the type of its field in Settings, and parses a value from text.
namespace setting {

// Thrown by a parser, which does not know the setting's name.
struct BadValue {};

struct Flag {
  using Value = bool;
  static Value parse(std::string_view text);
  static std::string expected() { return "0 or 1"; }
};

struct Number {
  using Value = Size;
  Size least, most;
  Value parse(std::string_view text) const;
  std::string expected() const;
};

// A number with an optional K, M or G.
struct ByteCount {
  using Value = Size;
  Size least, most;
  Value parse(std::string_view text) const;
  std::string expected() const;
};

struct Seconds {
  using Value = double;
  static Value parse(std::string_view text);
  static std::string expected() { return "a number of seconds"; }
};

struct Text {
  using Value = std::string;
  static Value parse(std::string_view text) { return Value(text); }
  static std::string expected() { return "text"; }
};

// The value is "" for 0, "1", or the absolute path of a file whose name has one of `endings`.
struct FlagOrFile {
  using Value = std::string;
  std::string_view endings;
  Value parse(std::string_view text) const;
  std::string expected() const;
};

// One word of `words`, which are separated by commas.
struct Choice {
  using Value = std::string;
  std::string_view words;
  Value parse(std::string_view text) const;
  std::string expected() const;
};

// Items separated by commas; each must be one of `words`, unless that is empty.
struct Items {
  using Value = std::vector<std::string>;
  std::string_view words = {};
  Value parse(std::string_view text) const;
  std::string expected() const;
};

}  // namespace setting

struct Settings {
#define WEFT_SETTING(field, name, kind, fallback, help) decltype(setting::kind)::Value field{};
#include "base/settings.def"

  // `environment` is NAME=value strings up to a null pointer. A bad value throws an Error.
  static Settings read(const char* const* environment);
  static Settings defaults();
};

// A warning for each WEFT_* variable that is not a setting, with the closest setting's name.
std::vector<std::string> misspelt_settings(const char* const* environment);

}  // namespace weft
