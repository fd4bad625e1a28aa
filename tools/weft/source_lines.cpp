#include "weft/source_lines.hpp"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <cstdlib>
#include <map>
#include <memory>

#include "base/error.hpp"

namespace weft::tool {
namespace {

template <class T>
using Allocated = std::unique_ptr<T, decltype(&std::free)>;

std::string file_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// Each file is opened once, and stays open.
Dwfl_Module* module_of(const std::string& path) {
  static const Dwfl_Callbacks callbacks{dwfl_build_id_find_elf, dwfl_standard_find_debuginfo,
                                        dwfl_offline_section_address, nullptr};
  static auto& sessions = *new std::map<std::string, std::pair<Dwfl*, Dwfl_Module*>>;
  auto& [session, module] = sessions[path];
  if (session) return module;
  ::unsetenv("DEBUGINFOD_URLS");
  session = dwfl_begin(&callbacks);
  module = dwfl_report_elf(session, path.c_str(), path.c_str(), -1, 0, true);
  dwfl_report_end(session, nullptr, nullptr);
  return module;
}

// Clang writes no table of address ranges, which libdw's own look-up relies on.
Dwarf_Die* unit_at(Dwfl_Module* module, Dwarf_Addr address, Dwarf_Addr& bias) {
  if (Dwarf_Die* unit = dwfl_module_addrdie(module, address, &bias);
      unit && dwarf_haspc(unit, address - bias) > 0)
    return unit;
  for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module, unit, &bias));)
    if (dwarf_haspc(unit, address - bias) > 0) return unit;
  return nullptr;
}

// The name of the innermost function at `address`, also if it has been inlined.
const char* function_in(Dwarf_Die* unit, Dwarf_Addr address) {
  Dwarf_Die* found = nullptr;
  const int count = dwarf_getscopes(unit, address, &found);
  const Allocated<Dwarf_Die> scopes(found, std::free);
  for (int i = 0; i < count; ++i)
    if (const int tag = dwarf_tag(&found[i]); tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)
      return dwarf_diename(&found[i]);
  return nullptr;
}

std::string symbol_at(Dwfl_Module* module, Dwarf_Addr address) {
  const char* symbol = dwfl_module_addrname(module, address);
  if (!symbol) return {};
  const Allocated<char> plain(abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  const std::string name = plain && symbol[0] == '_' ? plain.get() : symbol;
  return name.substr(0, name.find('(', 1));
}

}  // namespace

std::string source_line(const std::string& site) {
  const std::size_t plus = site.rfind('+');
  Dwfl_Module* module = plus == std::string::npos ? nullptr : module_of(site.substr(0, plus));
  if (!module) return file_name(site);
  // A site is a return address, so the call lies just before it.
  const Dwarf_Addr address = std::strtoull(site.c_str() + plus + 1, nullptr, 16) - 1;

  Dwarf_Addr bias = 0;
  Dwarf_Die* unit = unit_at(module, address, bias);
  Dwarf_Line* line = unit ? dwarf_getsrc_die(unit, address - bias) : nullptr;
  const char* file = line ? dwarf_linesrc(line, nullptr, nullptr) : nullptr;
  const char* known = unit ? function_in(unit, address - bias) : nullptr;
  const std::string function = known ? known : symbol_at(module, address);
  if (int number = 0; file && dwarf_lineno(line, &number) == 0)
    return fmt::format("{}:{}{}", file_name(file), number, function.empty() ? "" : " (" + function + ")");
  return function.empty() ? file_name(site) : fmt::format("{} ({})", function, file_name(site));
}

}  // namespace weft::tool
