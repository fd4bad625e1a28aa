// Looks up symbols in a sorted table. dwfl_module_addrname reads all of a module's symbols for each address,
// which takes seconds for the sites of a profile in a large library.
#pragma once

#include <elfutils/libdwfl.h>

namespace weft::tool {

// Null if no function contains the address. The module must stay open.
const char* symbol_containing(Dwfl_Module* module, Dwarf_Addr address);

}  // namespace weft::tool
