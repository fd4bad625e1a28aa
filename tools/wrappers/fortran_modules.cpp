#include "wrappers/fortran_modules.hpp"

#include <cstdio>

#include "base/error.hpp"
#include "launcher/prefix.hpp"

namespace weft::wrappers {
namespace {

std::string in_single_quotes(std::string_view word) {
  std::string text = "'";
  for (const char c : word) text += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return text + "'";
}

// The compiler's options are left out, because one such as -fdefault-integer-8 would change the interfaces.
std::string run_script(const char* action, std::string_view abi, const std::vector<std::string>& compiler) {
  const std::string script = prefix_of_this_program() + "/lib/weft/fortran/fortran-modules";
  std::string command = fmt::format("exec {} {} {}", in_single_quotes(script), action, abi);
  for (auto word = compiler.begin(); word != compiler.end() && !word->starts_with('-'); ++word)
    command += ' ' + in_single_quotes(*word);
  std::FILE* output = ::popen(command.c_str(), "r");
  if (!output) fail_system("cannot run {}", script);
  std::string folder;
  for (int c = 0; (c = std::fgetc(output)) != EOF && c != '\n';) folder += static_cast<char>(c);
  ::pclose(output);
  return folder;
}

}  // namespace

std::string find_fortran_modules(std::string_view abi, const std::vector<std::string>& compiler) {
  return run_script("find", abi, compiler);
}

int build_fortran_modules(std::string_view abi, const std::vector<std::string>& compiler) {
  const std::string folder = run_script("build", abi, compiler);
  return folder.empty() || std::puts(folder.c_str()) < 0;
}

}  // namespace weft::wrappers
