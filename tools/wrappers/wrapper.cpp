#include "wrappers/wrapper.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"
#include "os/installation.hpp"

namespace weft::wrappers {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view sanitizers = WEFT_SANITIZERS;

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// A program must carry the sanitizers that the library was built with.
Words sanitizer_flags() {
  return sanitizers.empty() ? Words() : Words{fmt::format("-fsanitize={}", sanitizers)};
}

// The Fortran bindings read the recorded options, to refuse MPI_REAL after -fdefault-real-8 and the like.
Words compile_flags(const Words& compiler, const std::string& prefix) {
  const bool is_gfortran = compiler[0].find("gfortran") != std::string::npos;
  return sanitizer_flags() + (is_gfortran ? Words{"-frecord-gcc-switches"} : Words()) +
         Words{"-I" + prefix + "/include"};
}

Words libraries(const Language& language, const std::string& option) {
  return (language.bindings ? Words{option + language.bindings} : Words()) + Words{option + "mpi_abi"};
}

Words link_flags(const Language& language, const std::string& prefix) {
  const std::string folder = prefix + "/lib";
  // -Wl splits at commas, but it is the form that more build systems understand.
  const Words search = folder.find(',') == std::string::npos
                           ? Words{"-Wl,-rpath," + folder}
                           : Words{"-Xlinker", "-rpath", "-Xlinker", folder};
  return sanitizer_flags() + Words{"-L" + folder} + search + libraries(language, "-l");
}

// Quotes a word for a shell, in the one form that CMake's FindMPI reads: -I"a b".
std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) || std::string_view("+,-./:=@_").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return std::string(word);
  std::string text;
  for (const std::string_view option : {"-I", "-L", "-Wl,"})
    if (word.starts_with(option)) text = option;
  word.remove_prefix(text.size());
  text += '"';
  for (const char c : word) {
    if (c == '"' || c == '\\' || c == '$' || c == '`') text += '\\';
    text += c;
  }
  return text + '"';
}

int show(const Words& words) {
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + shell_word(word);
  return std::puts(line.c_str()) < 0;
}

bool stops_before_linking(const Words& arguments) {
  return std::any_of(arguments.begin(), arguments.end(), [](const std::string& word) {
    return is_among(word, {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"});
  });
}

// With no input file, as in `mpicc -v`, adding the library would make the compiler link.
bool names_an_input(const Words& arguments) {
  return std::any_of(arguments.begin(), arguments.end(), [](const std::string& word) {
    return !word.starts_with('-') || word == "-" || word.starts_with("-l");
  });
}

int execute(const Language& language, Words command) {
  std::vector<char*> pointers;
  for (std::string& word : command) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  ::execvp(pointers[0], pointers.data());
  say(fmt::format("{} cannot run '{}': {}. Name a compiler in {}", language.wrapper, command[0],
                  errno_text(errno), language.setting));
  return 127;
}

struct Invocation {
  Words compiler;
  Words arguments;
  std::string query;  // the wrapper's own option, with one dash
};

Invocation read_invocation(const Language& language, const Words& words) {
  std::string compiler = Settings::read(environ).*language.compiler;
  // The runtimes of two compilers' sanitizers do not mix.
  if (!sanitizers.empty() && !std::getenv(language.setting)) compiler = language.own_compiler;

  Invocation invocation;
  for (const std::string& word : words) {
    const std::string_view option = std::string_view(word).substr(word.starts_with("--") ? 1 : 0);
    if (option.starts_with(language.option))
      compiler = word.substr(word.find('=') + 1);
    else if (option.starts_with("-showme") ||
             is_among(word, {"-show", "-compile-info", "-compile_info", "-link-info", "-link_info"}))
      invocation.query = option;
    else
      invocation.arguments.push_back(word);
  }
  for (const std::string_view word : split(compiler, ' ')) invocation.compiler.emplace_back(word);
  if (invocation.compiler.empty()) fail(ErrorClass::arg, "{} names no compiler", language.setting);
  // With CC=mpicc and WEFT_CC=$CC, the wrapper would run itself for ever.
  const std::string name = invocation.compiler[0].substr(invocation.compiler[0].rfind('/') + 1);
  if (is_among(name, {"mpicc", "mpicxx", "mpic++", "mpifort", "mpif90", "mpif77"}))
    fail(ErrorClass::arg, "{} must name a compiler, not {}", language.setting, name);
  return invocation;
}

int answer(const Language& language, const Invocation& invocation) {
  const std::string prefix = os::prefix_of_this_program();
  const std::string& query = invocation.query;
  if (query == "-showme:compile") return show(compile_flags(invocation.compiler, prefix));
  if (query == "-showme:link") return show(link_flags(language, prefix));
  if (query == "-showme:incdirs") return show({prefix + "/include"});
  if (query == "-showme:libdirs") return show({prefix + "/lib"});
  if (query == "-showme:libs") return show(libraries(language, ""));
  if (query == "-showme:command") return show(invocation.compiler);
  if (query == "-showme:version") return show({"Weft", WEFT_VERSION});
  if (query.starts_with("-showme") && query != "-showme")
    fail(ErrorClass::arg, "{} has no option {}; try -show", language.wrapper, query);

  const bool links = !query.starts_with("-compile") && !stops_before_linking(invocation.arguments) &&
                     (!query.empty() || names_an_input(invocation.arguments));
  const Words command = invocation.compiler + compile_flags(invocation.compiler, prefix) +
                        invocation.arguments + (links ? link_flags(language, prefix) : Words());
  return query.empty() ? execute(language, command) : show(command);
}

}  // namespace

int run(const Language& language, int argc, char** argv) {
  try {
    return answer(language, read_invocation(language, Words(argv + 1, argv + argc)));
  } catch (const Error& error) {
    say(error.message());
    return 2;
  }
}

}  // namespace weft::wrappers
