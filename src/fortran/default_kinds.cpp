#include "fortran/default_kinds.hpp"

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <span>
#include <string_view>
#include <vector>

#include "fortran/refusal.hpp"

namespace weft::fortran {
namespace {

struct KindOption {
  const char* prefix;  // of the compiler option
  std::size_t size;    // the bytes that Weft assumes for one number of `datatypes`
  std::array<MPI_Datatype, 5> datatypes;
};

// The last row applies unless -fdefault-double-8 is given too.
const KindOption kind_options[] = {
    {"-fdefault-integer-8", 4, {MPI_INTEGER, MPI_2INTEGER, MPI_LOGICAL}},
    {"-finteger-4-integer-8", 4, {MPI_INTEGER, MPI_2INTEGER, MPI_INTEGER4}},
    {"-fdefault-real-", 4, {MPI_REAL, MPI_2REAL, MPI_COMPLEX}},
    {"-freal-4-real-", 4, {MPI_REAL, MPI_2REAL, MPI_COMPLEX, MPI_REAL4, MPI_COMPLEX8}},
    {"-freal-8-real-",
     8,
     {MPI_DOUBLE_PRECISION, MPI_2DOUBLE_PRECISION, MPI_DOUBLE_COMPLEX, MPI_REAL8, MPI_COMPLEX16}},
    {"-fdefault-real-", 8, {MPI_DOUBLE_PRECISION, MPI_2DOUBLE_PRECISION, MPI_DOUBLE_COMPLEX}},
};
constexpr std::size_t wide_double_row = std::size(kind_options) - 1;

// The section that -frecord-gcc-switches makes; empty if there is none, or the file cannot be read.
std::string recorded_options(const char* path) {
  struct File {
    int descriptor;
    ~File() { ::close(descriptor); }
    bool read(void* to, std::size_t size, std::size_t offset) const {
      return ::pread(descriptor, to, size, static_cast<off_t>(offset)) == static_cast<ssize_t>(size);
    }
    std::string contents(const ElfW(Shdr) & section) const {
      std::string bytes(section.sh_size, '\0');
      return read(bytes.data(), bytes.size(), section.sh_offset) ? bytes : "";
    }
  } const file{::open(path, O_RDONLY | O_CLOEXEC)};

  ElfW(Ehdr) header;
  if (!file.read(&header, sizeof header, 0) || header.e_shstrndx >= header.e_shnum) return "";
  std::vector<ElfW(Shdr)> sections(header.e_shnum);
  if (!file.read(sections.data(), std::span(sections).size_bytes(), header.e_shoff)) return "";
  const std::string names = file.contents(sections[header.e_shstrndx]);
  for (const auto& section : sections)
    if (section.sh_name < names.size() && std::string_view(&names[section.sh_name]) == ".GCC.command.line")
      return file.contents(section);
  return "";
}

bool is_check_enabled() {
  int provided = 0, index = 0, count = 0, is_wanted = 1;
  MPI_T_cvar_handle setting;
  if (PMPI_T_init_thread(MPI_THREAD_SINGLE, &provided) != MPI_SUCCESS) return true;
  if (PMPI_T_cvar_get_index("WEFT_CHECK_FORTRAN_KINDS", &index) == MPI_SUCCESS &&
      PMPI_T_cvar_handle_alloc(index, nullptr, &setting, &count) == MPI_SUCCESS) {
    PMPI_T_cvar_read(setting, &is_wanted);
    PMPI_T_cvar_handle_free(&setting);
  }
  PMPI_T_finalize();
  return is_wanted;
}

// The bytes of one number, or of half a complex one; 0 if the buffer is not of numbers or logicals.
std::size_t number_size(const ArrayDescriptor* buffer) {
  enum { integer = 1, complex = 4 };  // gfortran's codes, with logical and real between them
  if (!buffer || buffer->is_flangs() || buffer->gnu.type < integer || buffer->gnu.type > complex) return 0;
  return buffer->element_size() / (buffer->gnu.type == complex ? 2 : 1);
}

void warn_of_wide_doubles() {
  static std::atomic<bool> has_warned;
  if (has_warned.exchange(true)) return;
  int has_world = 0, rank = 0;
  PMPI_Initialized(&has_world);
  if (has_world) PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0)
    std::fputs(
        "weft: without -fdefault-double-8, this program's DOUBLE PRECISION has 16 bytes. "
        "MPI_DOUBLE_PRECISION has "
        "8, so it suits REAL(8) variables only; DOUBLE PRECISION ones need MPI_REAL16\n",
        stderr);
}

}  // namespace

const Caller* Caller::examine(const void* address) {
  struct Search {
    std::uintptr_t address, start, size;
    const char* path;
  };
  const auto number = reinterpret_cast<std::uintptr_t>(address);
  Search search{number, number & ~std::uintptr_t{4095}, 4096, nullptr};  // one page, if no module matches
  const auto visit = [](dl_phdr_info* module, std::size_t, void* data) {
    Search& found = *static_cast<Search*>(data);
    for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
      const std::uintptr_t start = module->dlpi_addr + segment.p_vaddr;
      if (segment.p_type != PT_LOAD || found.address - start >= segment.p_memsz) continue;
      found = {found.address, start, segment.p_memsz,
               *module->dlpi_name ? module->dlpi_name : "/proc/self/exe"};
      return 1;
    }
    return 0;
  };
  const std::string options = ::dl_iterate_phdr(visit, &search) ? recorded_options(search.path) : "";
  const auto has = [&](const char* option) { return options.find(option) != std::string::npos; };

  auto* caller = new Caller;
  caller->start_ = search.start;
  caller->size_ = search.size;
  for (std::size_t row = 0; row < std::size(kind_options); ++row)
    if (has(kind_options[row].prefix) && !(row == wide_double_row && has("-fdefault-double-8")))
      caller->options_ |= 1U << row;
  if (caller->options_ != 0 && !is_check_enabled()) caller->options_ = 0;
  while (!newest_.compare_exchange_weak(caller->older_, caller)) continue;
  return caller;
}

void Caller::check(int datatype, const ArrayDescriptor* buffer) const {
  const auto type = widen<MPI_Datatype>(datatype);
  if (datatype == 0 || type == MPI_DATATYPE_NULL || (buffer && as_buffer(buffer->base) == MPI_IN_PLACE))
    return;
  for (std::size_t row = 0; row < std::size(kind_options); ++row) {
    const KindOption& option = kind_options[row];
    if (!(options_ >> row & 1) || std::ranges::count(option.datatypes, type) == 0) continue;
    if (number_size(buffer) == option.size) continue;
    // Many programs pass MPI_DOUBLE_PRECISION for their 8-byte default reals, and rightly so.
    if (row == wide_double_row && number_size(buffer) != 16) return warn_of_wide_doubles();
    char name[MPI_MAX_OBJECT_NAME] = "";
    int length = 0;
    PMPI_Type_get_name(type, name, &length);
    throw Refusal{
        MPI_ERR_TYPE,
        std::string(name) + " stands for numbers of " + std::to_string(option.size) +
            " bytes, but the compiler option " + option.prefix +
            (std::string_view(option.prefix).ends_with('-') ? "N" : "") +
            " gives that Fortran type another size. Pass a datatype of the variables' real size, such as "
            "MPI_REAL8 or MPI_INTEGER8. If the sizes do agree, set WEFT_CHECK_FORTRAN_KINDS=0"};
  }
}

void Caller::check_each(const int* datatypes, int count) const {
  for (int i = 0; i < count; ++i) check(datatypes[i]);
}

}  // namespace weft::fortran
