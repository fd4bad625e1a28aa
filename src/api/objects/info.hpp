// Info objects, and hints in general.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "api/argument.hpp"
#include "api/handle_table.hpp"

namespace weft::api {

class State;

// Keys and values, in the order in which the keys were first set.
class Info {
 public:
  using Item = std::pair<std::string, std::string>;

  std::optional<std::string_view> get(std::string_view key) const;
  // Reads "true" or "false". Any other value gives `fallback`, since a hint may be ignored.
  bool flag(std::string_view key, bool fallback = false) const;
  void set(std::string_view key, std::string_view value);
  // False if there is no such key.
  bool erase(std::string_view key);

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
