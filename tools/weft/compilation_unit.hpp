// Finds the DWARF unit of an address, for `weft` and for the checker.
#pragma once

#include <elfutils/libdwfl.h>

namespace weft::tool {

// Null if there is none. Clang writes no table of address ranges, which libdw's own look-up relies on.
inline Dwarf_Die* unit_at(Dwfl_Module* module, Dwarf_Addr address, Dwarf_Addr& bias) {
  if (Dwarf_Die* unit = dwfl_module_addrdie(module, address, &bias);
      unit && dwarf_haspc(unit, address - bias) > 0)
    return unit;
  for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module, unit, &bias));)
    if (dwarf_haspc(unit, address - bias) > 0) return unit;
  return nullptr;
}

}  // namespace weft::tool
