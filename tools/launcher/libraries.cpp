#include "launcher/libraries.hpp"

#include <fcntl.h>
#include <link.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/job_variables.hpp"
#include "os/descriptor.hpp"
#include "os/files.hpp"

namespace weft::launcher {
namespace {

constexpr std::string_view native_library = "libmpi_abi.so.1";
constexpr std::string_view fortran_library = "libweft_fortran.so.1";
constexpr std::string_view redirect_module = "libweft_redirect.so";
// Below lib/, the folders that hold Weft under the names of other MPIs' libraries.
constexpr std::string_view abi_folders[] = {"/weft/mpich", "/weft/openmpi"};

// What an executable asks of the dynamic loader. Both are empty for a script.
struct Linkage {
  std::vector<std::string> needed;
  std::string search_path;
};

template <class T>
std::vector<T> read_array(int file, std::size_t offset, std::size_t count) {
  std::vector<T> items(std::min<std::size_t>(count, 4096));
  const ssize_t got = ::pread(file, items.data(), items.size() * sizeof(T), static_cast<off_t>(offset));
  items.resize(got < 0 ? 0 : got / sizeof(T));
  return items;
}

Linkage read_linkage(const std::string& path) {
  const os::Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const auto header = read_array<ElfW(Ehdr)>(file.get(), 0, 1);
  if (header.empty() || std::memcmp(header[0].e_ident, ELFMAG, SELFMAG) != 0 ||
      header[0].e_phentsize != sizeof(ElfW(Phdr)))
    return {};
  const auto segments = read_array<ElfW(Phdr)>(file.get(), header[0].e_phoff, header[0].e_phnum);
  std::vector<ElfW(Dyn)> entries;
  for (const auto& segment : segments)
    if (segment.p_type == PT_DYNAMIC)
      entries = read_array<ElfW(Dyn)>(file.get(), segment.p_offset, segment.p_filesz / sizeof(ElfW(Dyn)));

  std::size_t strings = 0;
  for (const auto& entry : entries)
    for (const auto& segment : segments)
      if (entry.d_tag == DT_STRTAB && segment.p_type == PT_LOAD &&
          entry.d_un.d_ptr - segment.p_vaddr < segment.p_filesz)
        strings = segment.p_offset + entry.d_un.d_ptr - segment.p_vaddr;

  Linkage linkage;
  for (const auto& entry : entries) {
    if (entry.d_tag != DT_NEEDED && entry.d_tag != DT_RUNPATH && entry.d_tag != DT_RPATH) continue;
    const auto bytes = read_array<char>(file.get(), strings + entry.d_un.d_val, 1024);
    (entry.d_tag == DT_NEEDED ? linkage.needed.emplace_back() : linkage.search_path)
        .assign(bytes.begin(), std::find(bytes.begin(), bytes.end(), '\0'));
  }
  return linkage;
}

bool needs(const Linkage& linkage, std::string_view library) {
  return std::count(linkage.needed.begin(), linkage.needed.end(), library) > 0;
}

// libmpi.so.20, or for Fortran libmpi_mpifh.so.20 and the like.
bool is_of_open_mpi_2(std::string_view library) {
  return (library.starts_with("libmpi.") || library.starts_with("libmpi_")) && library.ends_with(".so.20");
}

// True if the loader will find Weft by itself, so that the program can start without the module.
bool finds_weft(const Linkage& linkage, const std::string& folder, const Environment& environment) {
  const auto has_another = [&](std::string_view other) {
    return other != folder && ::access(fmt::format("{}/{}", other, native_library).c_str(), F_OK) == 0;
  };
  const auto own = split(linkage.search_path, ':');
  const auto users = split(environment.get("LD_LIBRARY_PATH"), ':');
  return needs(linkage, native_library) && !own.empty() && own[0] == folder &&
         std::none_of(users.begin(), users.end(), has_another);
}

// `first` and `second` are lists with colons between, and may be empty.
std::string join_lists(std::string_view first, std::string_view second) {
  return fmt::format("{}{}{}", first, first.empty() || second.empty() ? "" : ":", second);
}

// Undoes `redirect` for an mpiexec that runs inside another's job.
void remove_redirection(Environment& environment) {
  std::string preloads, folders;
  if (environment.get("LD_PRELOAD").find(redirect_module) == std::string_view::npos) return;
  for (const std::string_view library : split(environment.get("LD_PRELOAD"), ':'))
    if (!library.ends_with(redirect_module)) preloads = join_lists(preloads, library);
  for (const std::string_view folder : split(environment.get("LD_LIBRARY_PATH"), ':'))
    if (!folder.ends_with("/weft/redirect") &&
        std::ranges::none_of(abi_folders, [&](std::string_view own) { return folder.ends_with(own); }))
      folders = join_lists(folders, folder);
  environment.set("LD_PRELOAD", preloads);
  environment.set("LD_LIBRARY_PATH", folders);
}

// LD_AUDIT would be simpler, but with an audit module glibc cannot start programs that use jemalloc or a
// sanitizer, and valgrind reports errors in every program.
void redirect(const std::string& folder, Environment& environment) {
  std::string libraries = fmt::format("{0}/{1}:{0}/{2}", folder, native_library, fortran_library);
  std::string search_path = folder + "/weft/redirect";
  for (const std::string_view below : abi_folders) {
    const std::string own = folder + std::string(below);
    search_path = join_lists(search_path, own);
    for (const std::string& name : os::list_folder(own))
      if (name.find(".so") != std::string::npos) libraries += fmt::format(":{}/{}", own, name);
  }
  environment.set(job_variable::libraries, libraries);
  environment.set("LD_LIBRARY_PATH", join_lists(search_path, environment.get("LD_LIBRARY_PATH")));
  // LD_PRELOAD splits at spaces. The loader then finds the module through LD_LIBRARY_PATH.
  const std::string module_folder = folder.find(' ') == std::string::npos ? folder + "/weft/redirect/" : "";
  environment.set("LD_PRELOAD",
                  join_lists(environment.get("LD_PRELOAD"), module_folder + std::string(redirect_module)));
  // The module has this option as its default, which a program's own __asan_default_options replaces.
  environment.set("ASAN_OPTIONS", join_lists("verify_asan_link_order=0", environment.get("ASAN_OPTIONS")));
}

}  // namespace

void redirect_to_weft(const std::string& prefix, Environment& environment) {
  remove_redirection(environment);
  redirect(prefix + "/lib", environment);
}

std::vector<std::string> needed_libraries(const std::string& executable) {
  return read_linkage(executable).needed;
}

void choose_libraries(const Plan& plan, const std::string& executable, Environment& environment) {
  const Linkage linkage = read_linkage(executable);
  if (std::any_of(linkage.needed.begin(), linkage.needed.end(), is_of_open_mpi_2))
    fail(ErrorClass::other,
         "'{}' is linked against Open MPI 2, and Weft has the binary interface of versions 4 and 5. Rebuild "
         "it "
         "with Weft's mpicc, mpicxx or mpifort",
         executable);
  const std::string_view bin = std::string_view(plan.launcher).substr(0, plan.launcher.rfind('/'));
  const std::string folder = fmt::format("{}/lib", bin.substr(0, bin.rfind('/')));
  remove_redirection(environment);
  if (!plan.keeps_library && !finds_weft(linkage, folder, environment)) redirect(folder, environment);
  if (plan.placement.rank_count() > 1 && environment.get("WEFT_BOOTSTRAP") != "singleton")
    environment.set(std::string(open_mpi_guard));
}

bool shows_open_mpi_failure(std::string_view error_output) {
  static const std::string line =
      fmt::format("Component: {}", open_mpi_guard.substr(open_mpi_guard.find('=') + 1));
  return error_output.find(line) != std::string_view::npos;
}

}  // namespace weft::launcher
