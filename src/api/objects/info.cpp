#include "api/objects/info.hpp"

#include <algorithm>

#include "api/kinds/handles.hpp"

namespace weft::api {

std::optional<std::string_view> Info::get(std::string_view key) const {
  const auto found = std::ranges::find(items_, key, &Item::first);
  return found == items_.end() ? std::nullopt : std::optional<std::string_view>(found->second);
}

bool Info::flag(std::string_view key, bool fallback) const {
  const std::optional<std::string_view> value = get(key);
  return value == "true" || (fallback && value != "false");
}

void Info::set(std::string_view key, std::string_view value) {
  for (Item& item : items_) {
    if (item.first != key) continue;
    item.second = value;
    return;
  }
  items_.emplace_back(key, value);
}

bool Info::erase(std::string_view key) {
  return std::erase_if(items_, [&](const Item& item) { return item.first == key; }) > 0;
}

const Info& decode::info(State& state, Arg<Handle> given) {
  return given.value == abi.info_null ? state.no_hints : object<InfoObject>(state, given).info;
}

}  // namespace weft::api
