#include "weft/source_lines.hpp"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <cstdlib>
#include <map>
#include <memory>

#include "weft/compilation_unit.hpp"
#include "weft/symbol_table.hpp"

namespace weft::tool {
namespace {

template <class T>
using Allocated = std::unique_ptr<T, decltype(&std::free)>;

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

// Takes the return type, the template arguments, the parameters and the qualifiers off a C++ signature.
std::string qualified_name(std::string_view signature) {
  std::string outer;  // what is outside all brackets
  for (int depth = 0; !signature.empty(); signature.remove_prefix(1)) {
    if (depth == 0 && outer.ends_with("operator"))
      return outer.substr(outer.rfind(' ') + 1) + std::string(signature.substr(0, signature.find('(', 1)));
    if (depth == 0 && signature.starts_with("{lambda")) return outer.substr(outer.rfind(' ') + 1) + "lambda";
    if (depth == 0 && signature.starts_with("(anonymous namespace)::"))
      signature.remove_prefix(signature.find("::") + 2);
    if (signature[0] == '<' || signature[0] == '(' || signature[0] == '[') ++depth;
    if (depth == 0) outer += signature[0];
    if (signature[0] == '>' || signature[0] == ')' || signature[0] == ']') --depth;
    if (outer.ends_with(" const")) outer.resize(outer.rfind(' '));
  }
  outer.resize(outer.find_last_not_of(" &") + 1);
  return outer.substr(outer.rfind(' ') + 1);
}

// From a symbol to "ns::Class::method" or "module::procedure".
std::string readable_name(const char* symbol) {
  std::string name = symbol ? symbol : "";
  if (const std::size_t at = name.find("_MOD_"); name.starts_with("__") && at != std::string::npos)
    return name.substr(2, at - 2) + "::" + name.substr(at + 5);
  if (name.find("._omp_fn.") != std::string::npos && !name.starts_with("_Z")) return name;
  if (!name.starts_with("_Z")) return name.substr(0, name.find_first_of(".@"));  // ".isra.0", "@@GLIBC_2.34"
  const Allocated<char> plain(abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  return plain ? qualified_name(plain.get()) : name;
}

std::string function_name(Dwarf_Die& function) {
  Dwarf_Attribute attribute;
  const char* symbol = dwarf_formstring(dwarf_attr_integrate(&function, DW_AT_linkage_name, &attribute));
  if (const std::string_view mangled = symbol ? symbol : "";
      mangled.starts_with("_Z") || mangled.find("_MOD_") != std::string_view::npos)
    return readable_name(symbol);
  const std::string name = dwarf_diename(&function) ? dwarf_diename(&function) : "";
  return name.starts_with("operator") ? name : name.substr(0, name.find('<'));
}

template <class Visit>
void for_each_descendant(Dwarf_Die parent, const Visit& visit) {
  Dwarf_Die die;
  for (int is_over = dwarf_child(&parent, &die); is_over == 0; is_over = dwarf_siblingof(&die, &die)) {
    if (dwarf_haschildren(&die) > 0) for_each_descendant(die, visit);
    visit(die);
  }
}

// The functions that have code. One may lie inside another, as a lambda or a contained procedure does, so all
// of the unit has to be read. That is done once, since a profile has thousands of sites.
std::vector<Dwarf_Die>& functions_of(Dwarf_Die& unit) {
  static auto& known = *new std::map<const void*, std::vector<Dwarf_Die>>;
  const auto [entry, is_new] = known.try_emplace(unit.addr);
  std::vector<Dwarf_Die>& functions = entry->second;
  if (is_new)
    for_each_descendant(unit, [&](Dwarf_Die& die) {
      if (dwarf_tag(&die) == DW_TAG_subprogram &&
          (dwarf_hasattr(&die, DW_AT_low_pc) || dwarf_hasattr(&die, DW_AT_ranges)))
        functions.push_back(die);
    });
  return functions;
}

// The calls that are inlined at `address`, the innermost first, and then the function that holds them.
std::vector<Dwarf_Die> functions_at(Dwarf_Die& unit, Dwarf_Addr address) {
  std::vector<Dwarf_Die> found;
  for (Dwarf_Die& function : functions_of(unit)) {
    if (dwarf_haspc(&function, address) <= 0) continue;
    for_each_descendant(function, [&](Dwarf_Die& die) {
      if (dwarf_tag(&die) == DW_TAG_inlined_subroutine && dwarf_haspc(&die, address) > 0)
        found.push_back(die);
    });
    found.push_back(function);
    break;
  }
  return found;
}

Dwarf_Word number_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&die, name, &attribute), &number);
  return number;
}

// A site is a return address, so the call lies just before it.
std::pair<Dwfl_Module*, Dwarf_Addr> call_at(const std::string& site) {
  const std::size_t plus = site.rfind('+');
  if (plus == std::string::npos) return {};
  return {module_of(site.substr(0, plus)), std::strtoull(site.c_str() + plus + 1, nullptr, 16) - 1};
}

}  // namespace

std::string function_at(const std::string& site) {
  const auto [module, address] = call_at(site);
  return module ? readable_name(symbol_containing(module, address)) : "";
}

std::vector<SourceFrame> frames_at(const std::string& site) {
  const auto [module, address] = call_at(site);
  Dwarf_Addr bias = 0;
  Dwarf_Die* unit = module ? unit_at(module, address, bias) : nullptr;
  Dwarf_Line* line = unit ? dwarf_getsrc_die(unit, address - bias) : nullptr;
  const char* file = line ? dwarf_linesrc(line, nullptr, nullptr) : nullptr;
  if (!file) return {{function_at(site)}};
  int number = 0;
  dwarf_lineno(line, &number);
  std::vector<Dwarf_Die> functions = functions_at(*unit, address - bias);
  Dwarf_Files* files = nullptr;
  if (functions.empty() || dwarf_getsrcfiles(unit, &files, nullptr) != 0)
    return {{function_at(site), file, number}};

  std::vector<SourceFrame> frames;
  for (Dwarf_Die& function : functions) {
    frames.push_back({function_name(function), file ? file : "", number});
    file = dwarf_filesrc(files, number_of(function, DW_AT_call_file), nullptr, nullptr);
    number = static_cast<int>(number_of(function, DW_AT_call_line));
  }
  // GCC gives a local function no linkage name, but its symbol has the scope.
  if (std::string scoped = function_at(site); scoped.find("::") != std::string::npos)
    frames.back().function = std::move(scoped);
  return frames;
}

}  // namespace weft::tool
