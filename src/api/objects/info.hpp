// Info objects, and hints in general.
#pragma once

#include <algorithm>
#include <string_view>

#include "api/argument.hpp"
#include "api/handle_table.hpp"

namespace weft::api {

class State;

// Keys and values, in the order in which the keys were first set.
class Info {
 public:
  using Item = std::pair<std::string, std::string>;

  std::optional<std::string_view> get(std::string_view key) const {
    const auto found = std::ranges::find(items_, key, &Item::first);
    return found == items_.end() ? std::nullopt : std::optional<std::string_view>(found->second);
  }

  // Reads "true" or "false". Any other value gives `fallback`, since a hint may be ignored.
  bool flag(std::string_view key, bool fallback = false) const {
    const std::optional<std::string_view> value = get(key);
    return value == "true" || (fallback && value != "false");
  }

  void set(std::string_view key, std::string_view value) {
    for (Item& item : items_) {
      if (item.first != key) continue;
      item.second = value;
      return;
    }
    items_.emplace_back(key, value);
  }

  // False if there is no such key.
  bool erase(std::string_view key) {
    return std::erase_if(items_, [&](const Item& item) { return item.first == key; }) > 0;
  }

  const std::vector<Item>& items() const { return items_; }

 private:
  std::vector<Item> items_;
};

struct InfoObject final : Object {
  static constexpr HandleKind kind = HandleKind::info;

  explicit InfoObject(Info initial = {}) : info(std::move(initial)) {}

  Info info;
};

namespace decode {
// MPI_INFO_NULL gives an empty Info.
const Info& info(State& state, Arg<Handle> given);
}  // namespace decode

}  // namespace weft::api
