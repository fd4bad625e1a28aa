#include "weft/symbol_table.hpp"

#include <algorithm>
#include <map>
#include <vector>

namespace weft::tool {
namespace {

struct FunctionSymbol {
  Dwarf_Addr start, size;
  int preference;  // among aliases
  const char* name;
};

std::vector<FunctionSymbol> sorted_functions(Dwfl_Module* module) {
  std::vector<FunctionSymbol> functions;
  for (int index = dwfl_module_getsymtab(module); index-- > 0;) {
    GElf_Sym symbol{};
    GElf_Addr start = 0;
    const char* name = dwfl_module_getsym_info(module, index, &symbol, &start, nullptr, nullptr, nullptr);
    const int type = GELF_ST_TYPE(symbol.st_info), binding = GELF_ST_BIND(symbol.st_info);
    if (name && symbol.st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_GNU_IFUNC))
      functions.push_back({start, symbol.st_size, (binding != STB_LOCAL) + (binding == STB_GLOBAL), name});
  }
  std::stable_sort(functions.begin(), functions.end(), [](const FunctionSymbol& a, const FunctionSymbol& b) {
    return a.start != b.start ? a.start < b.start : a.preference < b.preference;
  });
  return functions;
}

}  // namespace

const char* symbol_containing(Dwfl_Module* module, Dwarf_Addr address) {
  static auto& tables = *new std::map<Dwfl_Module*, std::vector<FunctionSymbol>>;
  const auto [table, is_new] = tables.try_emplace(module);
  if (is_new) table->second = sorted_functions(module);
  const auto next = std::ranges::upper_bound(table->second, address, {}, &FunctionSymbol::start);
  // Assembly may give a function no size, and libdw knows how far it then reaches.
  if (next == table->second.begin() || next[-1].size == 0) return dwfl_module_addrname(module, address);
  return address - next[-1].start < next[-1].size ? next[-1].name : nullptr;
}

}  // namespace weft::tool
