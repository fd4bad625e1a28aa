// The settings, as `weft info` and the reference page show them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/settings.hpp"

namespace weft::tool {

struct SettingInfo {
  std::string_view name;
  std::string expected;
  std::string_view fallback;
  std::string_view help;
};

inline std::vector<SettingInfo> describe_settings() {
  return {
#define WEFT_SETTING(field, name, kind, fallback, help) {name, setting::kind.expected(), fallback, help},
#include "base/settings.def"
  };
}

}  // namespace weft::tool
