// Finds libraries in this process that were built for different binary interfaces of MPI. The loader gives
// the calls of all of them to one MPI library, to which the others' handles mean nothing.
#include "api/abi.hpp"

#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>

#include "base/error.hpp"
#include "watch/status/mpi_libraries.hpp"

namespace weft::api {
namespace {

using watch::Interface, watch::interface_of;

// A file that needs an MPI library.
struct Dependent {
  const char* path = nullptr;
  const char* library = nullptr;
  const Interface* interface = nullptr;
};

struct Mix {
  Dependent first, other;

  void add(const Dependent& found) {
    if (!first.interface) first = found;
    // A program may itself be linked to both, but then a library is the more telling cause.
    if (found.interface != first.interface && (!other.interface || other.path == first.path)) other = found;
  }
};

// conda-forge's FFTW, for one, calls MPI and names no MPI library. Such a file for Open MPI would not load,
// for lack of the predefined objects. One for MPICH is known by the library in its folder.
bool is_unlinked_user_of_mpich(std::string_view path, std::string_view symbol_names) {
  char beside[PATH_MAX] = "";
  fmt::format_to_n(beside, sizeof beside - 1, "{}libmpi.so.12", path.substr(0, path.rfind('/') + 1));
  return ::access(beside, F_OK) == 0 && symbol_names.find({"\0MPI_Comm_", 10}) != std::string_view::npos;
}

int add_dependencies(dl_phdr_info* file, std::size_t, void* found) {
  Mix& mix = *static_cast<Mix*>(found);
  const char* const path = *file->dlpi_name ? file->dlpi_name : program_invocation_name;
  const std::span segments(file->dlpi_phdr, file->dlpi_phnum);
  const auto dynamic = std::ranges::find(segments, ElfW(Word){PT_DYNAMIC}, &ElfW(Phdr)::p_type);
  if (dynamic == segments.end() || interface_of(path)) return 0;

  const auto* const entries = reinterpret_cast<const ElfW(Dyn)*>(file->dlpi_addr + dynamic->p_vaddr);
  ElfW(Addr) address = 0, size = 0;
  for (const auto* entry = entries; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) address = entry->d_un.d_ptr;
    if (entry->d_tag == DT_STRSZ) size = entry->d_un.d_val;
  }
  if (address < file->dlpi_addr) address += file->dlpi_addr;  // the loader relocates it only where writable
  const auto* const strings = reinterpret_cast<const char*>(address);

  bool names_mpi = false;
  for (const auto* entry = entries; entry->d_tag != DT_NULL; ++entry)
    if (const Interface* needed =
            entry->d_tag == DT_NEEDED ? interface_of(strings + entry->d_un.d_val) : nullptr) {
      mix.add({path, strings + entry->d_un.d_val, needed});
      names_mpi = true;
    }
  if (!names_mpi && *file->dlpi_name == '/' && is_unlinked_user_of_mpich(path, {strings, size}))
    mix.add({path, "libmpi.so.12", interface_of("libmpi.so.12")});
  return 0;
}

}  // namespace

std::string describe_mixed_abis() {
  Mix mix;
  ::dl_iterate_phdr(add_dependencies, &mix);
  if (!mix.other.interface) return {};
  return fmt::format(
      "{0} is built for {1} ({2}), and {3} for {4} ({5}). A process can use only one of them. Build {0} with "
      "the compiler wrappers' option --abi={6}",
      mix.first.path, mix.first.interface->title, mix.first.library, mix.other.path,
      mix.other.interface->title, mix.other.library, mix.other.interface->option);
}

// MPICH's handles have their kind in bits 26 to 29, as Weft's do. Its predefined ones have an index below
// 2^16, which the other ABIs leave out.
bool is_predefined_in_mpich(HandleKind kind, Handle handle) {
  constexpr Handle kind_bits = 0xf << 26, high_index_bits = 0x3ff << 16;
  const Handle first = abi.encoding(kind).first;
  return first > 0 && kind != HandleKind::file &&
         (handle & (kind_bits | high_index_bits)) == (first & kind_bits);
}

}  // namespace weft::api
