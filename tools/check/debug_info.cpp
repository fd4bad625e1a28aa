#include "check/debug_info.hpp"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <unordered_map>

#include "weft/compilation_unit.hpp"

namespace weft::check {
namespace {

std::optional<Dwarf_Word> number_of(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr_integrate(&die, name, &attribute), &value) != 0) return std::nullopt;
  return value;
}

// Without typedefs and qualifiers.
std::optional<Dwarf_Die> type_of(Dwarf_Die die) {
  Dwarf_Attribute attribute;
  Dwarf_Die type;
  if (!dwarf_formref_die(dwarf_attr_integrate(&die, DW_AT_type, &attribute), &type) ||
      dwarf_peel_type(&type, &type) != 0)
    return std::nullopt;
  return type;
}

// 0 if it is not a constant.
Size size_of_type(Dwarf_Die type) {
  Dwarf_Word size = 0;
  return dwarf_aggregate_size(&type, &size) == 0 ? static_cast<Size>(size) : 0;
}

// Null unless the attribute is one operation, which holds throughout the function.
const Dwarf_Op* only_operation(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  if (!dwarf_attr(&die, name, &attribute) || dwarf_getlocation(&attribute, &operations, &count) != 0)
    return nullptr;
  return count == 1 ? operations : nullptr;
}

std::optional<Dwarf_Addr> static_address(Dwarf_Die variable, const Dwarf_Op& place) {
  if (place.atom == DW_OP_addr) return place.number;
  Dwarf_Attribute location, entry;
  Dwarf_Addr address = 0;
  if (place.atom != DW_OP_addrx ||
      dwarf_getlocation_attr(dwarf_attr(&variable, DW_AT_location, &location), &place, &entry) != 0 ||
      dwarf_formaddr(&entry, &address) != 0)
    return std::nullopt;
  return address;
}

template <class Visit>
void for_each_child(Dwarf_Die parent, const Visit& visit) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child)) visit(child);
}

std::optional<Scalar> scalar_of_base_type(Dwarf_Die type) {
  const Size size = size_of_type(type);
  if (size <= 1) return std::nullopt;
  switch (number_of(type, DW_AT_encoding).value_or(0)) {
    case DW_ATE_float: return Scalar{true, size};
    case DW_ATE_complex_float: return Scalar{true, size / 2};
    case DW_ATE_signed: return Scalar{false, size, Scalar::Sign::is_signed};
    case DW_ATE_unsigned: return Scalar{false, size, Scalar::Sign::is_unsigned};
    case DW_ATE_boolean: return Scalar{false, size};
    default: return std::nullopt;
  }
}

// `offset` counts from the start of `type`, and `start` is where that lies in the variable.
std::optional<Variable::Part> part_within(Dwarf_Die type, Size start, Size offset) {
  const int tag = dwarf_tag(&type);
  if (tag == DW_TAG_enumeration_type) return Variable::Part{{false, size_of_type(type)}, start, "an enum"};
  if (tag == DW_TAG_base_type) {
    const std::optional<Scalar> scalar = scalar_of_base_type(type);
    if (!scalar || !dwarf_diename(&type)) return std::nullopt;
    return Variable::Part{*scalar, start + offset - offset % scalar->size, dwarf_diename(&type)};
  }
  if (tag == DW_TAG_array_type) {
    const std::optional<Dwarf_Die> element = type_of(type);
    const Size size = element ? size_of_type(*element) : 0;
    return size == 0 ? std::nullopt : part_within(*element, start + offset - offset % size, offset % size);
  }
  std::optional<Variable::Part> found;
  if (tag != DW_TAG_structure_type && tag != DW_TAG_class_type) return found;
  for_each_child(type, [&](Dwarf_Die member) {
    if (found || dwarf_hasattr(&member, DW_AT_bit_size)) return;
    const std::optional<Dwarf_Word> place = number_of(member, DW_AT_data_member_location);
    const std::optional<Dwarf_Die> inner = place ? type_of(member) : std::nullopt;
    const auto first = static_cast<Size>(place.value_or(0));
    if (inner && offset >= first && offset < first + size_of_type(*inner))
      found = part_within(*inner, start + first, offset - first);
  });
  return found;
}

// Optimised code gives a temporary or a compound literal, which has no entry, the stack slot of a variable
// that is not in use yet.
bool has_shared_slots(Dwarf_Die unit, Dwarf_Die function) {
  Dwarf_Attribute attribute;
  const char* given = dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute));
  const std::string_view producer = given ? given : "";
  if (producer.starts_with("GNU GIMPLE")) return true;  // with -flto, the options are only those of the link
  if (producer.starts_with("GNU")) {
    if (producer.find(" -fstack-reuse=none") != std::string_view::npos) return false;
    const std::size_t option = producer.rfind(" -O");
    const bool lists_options = producer.find(" -g") != std::string_view::npos;
    return !lists_options || (option != std::string_view::npos && producer.substr(option, 4) != " -O0");
  }
  // Clang lists the calls of a function only if it has optimised it.
  return producer.find("clang") == std::string_view::npos || dwarf_hasattr(&function, DW_AT_call_all_calls) ||
         dwarf_hasattr(&function, DW_AT_GNU_all_call_sites);
}

Function::FrameBase frame_base_of(Dwarf_Die function) {
  using enum Function::FrameBase;
  const Dwarf_Op* base = only_operation(function, DW_AT_frame_base);
  if (!base) return unknown;
  if (base->atom == DW_OP_call_frame_cfa) return cfa;
  return frame_pointer_register >= 0 && base->atom == DW_OP_reg0 + frame_pointer_register ? frame_pointer
                                                                                          : unknown;
}

// A program or a shared library. The addresses in its DWARF count from `base_`.
class ObjectFile : NonMovable {
 public:
  explicit ObjectFile(const watch::Module& loaded) : base_(loaded.base) {
    // Only the file itself is read: the standard search may ask a debuginfod server.
    static const Dwfl_Callbacks callbacks{nullptr, [](auto...) { return -1; }, dwfl_offline_section_address};
    const int file = ::open(loaded.path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    session_ = dwfl_begin(&callbacks);
    module_ = dwfl_report_elf(session_, loaded.path.c_str(), loaded.path.c_str(), file, 0, true);
    if (!module_) ::close(file);
    dwfl_report_end(session_, nullptr, nullptr);
  }
  ~ObjectFile() { dwfl_end(session_); }

  Function read_function(std::uintptr_t return_address) const {
    const Dwarf_Addr pc = return_address - 1 - base_;
    Function result;
    Dwarf_Addr bias = 0;
    Dwarf_Die* unit = module_ ? tool::unit_at(module_, pc, bias) : nullptr;
    if (!unit) return result;
    for_each_child(*unit, [&](Dwarf_Die child) { add_variable(result, child, true); });

    struct Search {
      Dwarf_Addr pc;
      std::optional<Dwarf_Die> found;
    } search{pc};
    const auto visit = [](Dwarf_Die* function, void* data) -> int {
      auto& own = *static_cast<Search*>(data);
      if (dwarf_haspc(function, own.pc) > 0) own.found = *function;
      return own.found ? DWARF_CB_ABORT : DWARF_CB_OK;
    };
    dwarf_getfuncs(unit, visit, &search, 0);
    if (!search.found) return result;
    if (!has_shared_slots(*unit, *search.found)) result.frame_base = frame_base_of(*search.found);
    add_scope(result, *search.found, pc, true);
    return result;
  }

  std::optional<Symbol> symbol_at(std::uintptr_t address) {
    if (!symbols_) read_symbols();
    const auto after = symbols_->upper_bound(address);
    if (after == symbols_->begin() || std::prev(after)->second.end <= address) return std::nullopt;
    return std::prev(after)->second;
  }

 private:
  void add_scope(Function& function, Dwarf_Die scope, Dwarf_Addr pc, bool is_in_scope) const {
    for_each_child(scope, [&](Dwarf_Die child) {
      if (const int tag = dwarf_tag(&child); tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine)
        add_scope(function, child, pc, is_in_scope && dwarf_haspc(&child, pc) > 0);
      else
        add_variable(function, child, is_in_scope);
    });
  }

  void add_variable(Function& function, Dwarf_Die die, bool is_in_scope) const {
    if (const int tag = dwarf_tag(&die); tag != DW_TAG_variable && tag != DW_TAG_formal_parameter) return;
    const Dwarf_Op* place = only_operation(die, DW_AT_location);
    const std::optional<Dwarf_Die> type = place ? type_of(die) : std::nullopt;
    if (!type) return;
    const std::optional<Dwarf_Addr> address = static_address(die, *place);
    if (!address && place->atom != DW_OP_fbreg) return;
    const char* name = dwarf_diename(&die);
    function.variables.push_back(
        {name ? name : "without a name", *type, size_of_type(*type), address.has_value(),
         static_cast<std::intptr_t>(address ? base_ + *address : place->number), is_in_scope});
  }

  // Of symbols that overlap, only the outermost is kept.
  void read_symbols() {
    std::vector<Symbol> all;
    for (int index = module_ ? dwfl_module_getsymtab(module_) : 0; index-- > 1;) {
      GElf_Sym symbol;
      GElf_Addr address = 0;
      const char* name =
          dwfl_module_getsym_info(module_, index, &symbol, &address, nullptr, nullptr, nullptr);
      if (name && GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_size > 0)
        all.push_back({name, base_ + address, base_ + address + symbol.st_size});
    }
    std::sort(all.begin(), all.end(), [](const Symbol& a, const Symbol& b) { return a.start < b.start; });
    symbols_.emplace();
    for (const Symbol& symbol : all) {
      if (symbols_->empty() || symbols_->rbegin()->second.end <= symbol.start)
        symbols_->emplace_hint(symbols_->end(), symbol.start, symbol);
      else
        symbols_->rbegin()->second.end = std::max(symbols_->rbegin()->second.end, symbol.end);
    }
  }

  const std::uintptr_t base_;
  Dwfl* session_ = nullptr;
  Dwfl_Module* module_ = nullptr;
  std::optional<std::map<std::uintptr_t, Symbol>> symbols_;
};

// What has been read so far. It belongs to the address space, so simulated ranks share it.
struct ObjectFiles {
  // Forgets all if a file may have been unloaded.
  static ObjectFiles& current() {
    static ObjectFiles& known = *new ObjectFiles;  // programs call MPI from exit handlers
    const LoadedModules& loaded = LoadedModules::current();
    if (std::exchange(known.generation, loaded.generation) != loaded.generation) {
      known.functions.clear();
      known.files.clear();
    }
    return known;
  }

  ObjectFile* at(const void* address) {
    const watch::Module* loaded = watch::module_at(LoadedModules::current().all, address);
    return loaded ? &files.try_emplace(loaded->start, *loaded).first->second : nullptr;
  }

  unsigned long long generation = 0;
  std::map<std::uintptr_t, ObjectFile> files;
  std::unordered_map<const void*, Function> functions;
};

}  // namespace

std::optional<Variable::Part> Variable::part_at(Size offset) const {
  return offset >= 0 && offset < size ? part_within(type, 0, offset) : std::nullopt;
}

const Function& function_at(const void* return_address) {
  ObjectFiles& known = ObjectFiles::current();
  const auto [entry, is_new] = known.functions.try_emplace(return_address);
  if (const ObjectFile* file = is_new ? known.at(return_address) : nullptr)
    entry->second = file->read_function(reinterpret_cast<std::uintptr_t>(return_address));
  return entry->second;
}

std::optional<Symbol> symbol_at(std::uintptr_t address) {
  ObjectFile* file = ObjectFiles::current().at(reinterpret_cast<const void*>(address));
  return file ? file->symbol_at(address) : std::nullopt;
}

}  // namespace weft::check
