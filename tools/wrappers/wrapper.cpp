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
#include "launcher/prefix.hpp"
#include "wrappers/fortran_modules.hpp"

namespace weft::wrappers {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view sanitizers = WEFT_SANITIZERS;

// A binary interface. Its headers and libraries are in `folder` below include/ and lib/.
struct Abi {
  std::string_view name;
  const char* folder;
  const char* c_library;
  const char* fortran_library;
  const char* modules_library = nullptr;  // if the Fortran compiler has modules of its own
};

constexpr Abi abis[] = {{"standard", "", "mpi_abi", "weft_fortran"},
                        {"mpich", "/weft/mpich", "mpi", "mpifort"},
                        {"openmpi", "/weft/openmpi", "mpi", "mpi_mpifh"}};

const Abi& abi_named(std::string_view name) {
  for (const Abi& abi : abis)
    if (abi.name == name) return abi;
  fail(ErrorClass::arg, "--abi is '{}', but must be standard, mpich or openmpi", name);
}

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
Words compile_flags(const Words& compiler, const std::string& headers) {
  const bool is_gfortran = compiler[0].find("gfortran") != std::string::npos;
  return sanitizer_flags() + (is_gfortran ? Words{"-frecord-gcc-switches"} : Words()) + Words{"-I" + headers};
}

Words libraries(const Language& language, const Abi& abi, const std::string& option) {
  return (abi.modules_library ? Words{option + abi.modules_library} : Words()) +
         (language.is_fortran ? Words{option + abi.fortran_library} : Words()) +
         Words{option + abi.c_library};
}

Words search_flags(const Abi& abi, const std::string& folder) {
  // -Wl splits at commas, but it is the form that more build systems understand.
  const Words search = folder.find(',') == std::string::npos
                           ? Words{"-Wl,-rpath," + folder}
                           : Words{"-Xlinker", "-rpath", "-Xlinker", folder};
  // Unlike a RUNPATH, an RPATH also serves the site's libraries, which need the other MPI's sonames.
  return Words{"-L" + folder} + search + (*abi.folder ? Words{"-Wl,--disable-new-dtags"} : Words());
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

bool links_statically(const Words& arguments) {
  return std::any_of(arguments.begin(), arguments.end(), [](const std::string& word) {
    return is_among(word, {"-static", "--static", "-static-pie"});
  });
}

// These have no run path, with which a -static-pie program would crash at its start.
Words static_libraries(const Language& language, const Abi& abi, const std::string& folder) {
  if (language.is_fortran || *abi.folder)
    fail(ErrorClass::arg, "-static works only for C and C++ programs with the standard ABI");
  const std::string archive = fmt::format("{}/lib{}.a", folder, abi.c_library);
  if (::access(archive.c_str(), R_OK) != 0)
    fail(ErrorClass::other, "-static needs {}, which this build of Weft left out; see `weft info`", archive);
  return {"-L" + folder, fmt::format("-l{}", abi.c_library), "-lpthread", "-lm"};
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
  std::string abi;
  std::string query;  // the wrapper's own option, with one dash
};

Invocation read_invocation(const Language& language, const Words& words) {
  const Settings settings = Settings::read(environ);
  std::string compiler = settings.*language.compiler;
  // The runtimes of two compilers' sanitizers do not mix.
  if (!sanitizers.empty() && !std::getenv(language.setting)) compiler = language.own_compiler;

  Invocation invocation{.abi = settings.abi};
  for (const std::string& word : words) {
    const std::string_view option = std::string_view(word).substr(word.starts_with("--") ? 1 : 0);
    if (option.starts_with(language.option))
      compiler = word.substr(word.find('=') + 1);
    else if (option.starts_with("-abi="))
      invocation.abi = word.substr(word.find('=') + 1);
    else if (option.starts_with("-showme") || (language.is_fortran && option == "-build-modules") ||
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
  Abi abi = abi_named(invocation.abi);
  const std::string prefix = prefix_of_this_program();
  const std::string headers = prefix + "/include" + abi.folder, folder = prefix + "/lib" + abi.folder;
  Words compiling = compile_flags(invocation.compiler, headers), searching = search_flags(abi, folder);
  const std::string& query = invocation.query;
  if (query == "-build-modules") return build_fortran_modules(abi.name, invocation.compiler);
  if (const auto modules = language.is_fortran ? find_fortran_modules(abi.name, invocation.compiler) : "";
      !modules.empty()) {
    compiling.insert(compiling.begin(), "-I" + modules);
    searching.push_back("-L" + modules);
    abi.modules_library = "weft_modules";
  }
  if (query == "-showme:compile") return show(compiling);
  if (query == "-showme:link") return show(sanitizer_flags() + searching + libraries(language, abi, "-l"));
  if (query == "-showme:incdirs") return show({headers});
  if (query == "-showme:libdirs") return show({folder});
  if (query == "-showme:libs") return show(libraries(language, abi, ""));
  if (query == "-showme:command") return show(invocation.compiler);
  if (query == "-showme:version") return show({"Weft", WEFT_VERSION});
  if (query.starts_with("-showme") && query != "-showme")
    fail(ErrorClass::arg, "{} has no option {}; try -show", language.wrapper, query);

  const bool links = !query.starts_with("-compile") && !stops_before_linking(invocation.arguments) &&
                     (!query.empty() || names_an_input(invocation.arguments));
  // Another ABI's folder comes before the user's, which may hold that MPI's libraries of the same names. lib/
  // itself comes last, as a shared prefix has other libraries there.
  const Words& given = invocation.arguments;
  Words rest = given;
  if (links && links_statically(given))
    rest = given + static_libraries(language, abi, folder);
  else if (links)
    rest = (*abi.folder ? searching + given : given + searching) + libraries(language, abi, "-l");
  const Words command = invocation.compiler + compiling + rest;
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
