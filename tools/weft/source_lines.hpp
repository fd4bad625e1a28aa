// Looks up call sites in a program's debug information, with libdw.
#pragma once

#include <string>
#include <vector>

namespace weft::tool {

struct SourceFrame {
  std::string function;  // empty if unknown; with its namespace or module, and without template arguments
  std::string file;      // empty without debug information
  int line = 0;
};

// The function at a site, "PATH+0xOFFSET", and those that it has been inlined into. There is at least one.
std::vector<SourceFrame> frames_at(const std::string& site);
// The function at a site, from the symbol table alone.
std::string function_at(const std::string& site);

}  // namespace weft::tool
