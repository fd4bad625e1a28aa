// Looks up call sites in a program's debug information, with libdw.
#pragma once

#include <string>

namespace weft::tool {

// From a site, "PATH+0xOFFSET", to as much as is known of it: "heat.c:20 (exchange)", "exchange
// (heat+0x11c9)" or "heat+0x11c9".
std::string source_line(const std::string& site);

}  // namespace weft::tool
