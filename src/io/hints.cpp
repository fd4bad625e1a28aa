#include "io/hints.hpp"

#include <strings.h>

#include <cctype>
#include <climits>
#include <cstdlib>
#include <string_view>

namespace weft::io {
namespace {

// Takes the number that the value begins with, as ROMIO does, and a unit K, M or G after it. Programs pass 0
// or -1 to mean the default.
void update_size(Size& hint, const std::string& value, Size most) {
  char* end = nullptr;
  const Size number = std::min<Size>(std::strtoll(value.c_str(), &end, 10), most);
  while (*end == ' ') ++end;
  const std::size_t unit = std::string_view("KMG").find(char(std::toupper(static_cast<unsigned char>(*end))));
  if (number > 0) hint = std::min(unit == std::string_view::npos ? number : number << 10 * (unit + 1), most);
}

void update_permissions(Size& hint, const std::string& value) {
  char* end = nullptr;
  const Size number = std::strtoll(value.c_str(), &end, 8);
  if (end != value.c_str() && *end == 0 && number >= 0 && number <= 07777) hint = number;
}

void update_flag(Size& hint, const std::string& value) {
  const auto is = [&](const char* word) { return ::strcasecmp(value.c_str(), word) == 0; };
  if (is("true") || is("enable")) hint = 1;
  if (is("false") || is("disable")) hint = 0;
}

}  // namespace

void Hints::update(const HintList& hints) {
  for (const auto& [key, value] : hints) {
    if (key == "cb_nodes") update_size(aggregators, value, INT_MAX);
    if (key == "cb_buffer_size") update_size(buffer_size, value, GiB);
    if (key == "striping_unit") update_size(block_size, value, GiB);
    if (key == "striping_factor") update_size(wanted_stripe_count, value, INT_MAX);
    if (key == "striping_factor" && value == "-1") wanted_stripe_count = -1;
    if (key == "mapped_writes") update_flag(mapped_writes, value);
    if (key == "file_perm") update_permissions(permissions, value);
    if (key == "collective_buffering") update_flag(collective_buffering, value);
  }
}

HintList Hints::list() const {
  HintList all{{"cb_nodes", std::to_string(aggregators)},
               {"cb_buffer_size", std::to_string(buffer_size)},
               {"striping_unit", std::to_string(striping.size > 0 ? striping.size : block_size)},
               {"collective_buffering", collective_buffering ? "true" : "false"},
               {"mapped_writes", mapped_writes ? "true" : "false"}};
  if (striping.count > 0) all.emplace_back("striping_factor", std::to_string(striping.count));
  return all;
}

Size Hints::alignment() const {
  if (striping.size == 0) return block_size;
  Size part = striping.size;
  while (part > std::max(buffer_size, 16 * MiB) && part % (128 * KiB) == 0) part /= 2;
  return part;
}

}  // namespace weft::io
