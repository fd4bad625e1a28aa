#include "sim/program.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string_view>

namespace weft::sim {
namespace {

#if defined(__aarch64__)
constexpr unsigned copy_relocation = R_AARCH64_COPY;
#else
constexpr unsigned copy_relocation = R_X86_64_COPY;
#endif

const link_map& main_object() { return *_r_debug.r_map; }

ElfW(Xword) number_in(const link_map& object, ElfW(Sxword) tag) {
  for (const ElfW(Dyn)* entry = object.l_ld; entry->d_tag != DT_NULL; ++entry)
    if (entry->d_tag == tag) return entry->d_un.d_val;
  return 0;
}

// The loader relocates some entries of a dynamic section in place, and leaves others.
template <class Pointer>
Pointer address_in(const link_map& object, ElfW(Sxword) tag) {
  const ElfW(Addr) value = number_in(object, tag);
  return reinterpret_cast<Pointer>(value == 0 || value >= object.l_addr ? value : object.l_addr + value);
}

template <class Element>
std::span<const Element> array_in(const link_map& object, ElfW(Sxword) tag, ElfW(Sxword) size_tag) {
  return {address_in<const Element*>(object, tag), number_in(object, size_tag) / sizeof(Element)};
}

void cut_out(std::vector<MutableBytes>& ranges, MutableBytes hole) {
  std::vector<MutableBytes> left;
  for (const MutableBytes range : ranges) {
    std::byte *const first = range.data(), *const end = first + range.size();
    if (first < hole.data()) left.emplace_back(first, std::min(end, hole.data()));
    if (std::byte* after = hole.data() + hole.size(); after < end)
      left.emplace_back(std::max(first, after), end);
  }
  ranges = std::move(left);
}

}  // namespace

Program::Program(Main main, Constructor init, char** arguments)
    : main_(main), init_(init), arguments_(arguments) {
  const auto take_first = [](dl_phdr_info* image, std::size_t, void* into) {
    *static_cast<dl_phdr_info*>(into) = *image;
    return 1;
  };
  ::dl_iterate_phdr(take_first, &image_);
}

bool Program::uses_mpi() const {
  for (const link_map* object = &main_object(); object; object = object->l_next) {
    const auto* names = address_in<const char*>(*object, DT_STRTAB);
    for (const ElfW(Dyn)* entry = object->l_ld; entry->d_tag != DT_NULL; ++entry)
      if (entry->d_tag == DT_NEEDED && std::string_view(names + entry->d_un.d_val) == "libmpi_abi.so.1")
        return true;
  }
  return false;
}

MutableBytes Program::memory_of(const ElfW(Phdr) & segment) const {
  return {reinterpret_cast<std::byte*>(image_.dlpi_addr + segment.p_vaddr), segment.p_memsz};
}

bool Program::contains(const void* address) const {
  return std::ranges::any_of(segments(), [&](const ElfW(Phdr) & segment) {
    const MutableBytes memory = memory_of(segment);
    return segment.p_type == PT_LOAD && address >= memory.data() && address < memory.data() + memory.size();
  });
}

// The libraries' variables that the program names, such as std::cout, which copy relocations place in the
// program.
std::vector<MutableBytes> Program::variables_of_libraries() const {
  const auto* symbols = address_in<const ElfW(Sym)*>(main_object(), DT_SYMTAB);
  std::vector<MutableBytes> found;
  for (const ElfW(Rela) & relocation : array_in<ElfW(Rela)>(main_object(), DT_RELA, DT_RELASZ))
    if (ELF64_R_TYPE(relocation.r_info) == copy_relocation)
      found.emplace_back(reinterpret_cast<std::byte*>(image_.dlpi_addr + relocation.r_offset),
                         symbols[ELF64_R_SYM(relocation.r_info)].st_size);
  return found;
}

std::vector<MutableBytes> Program::variables() const {
  std::vector<MutableBytes> ranges;
  for (const ElfW(Phdr) & segment : segments()) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W)) ranges.push_back(memory_of(segment));
    if (segment.p_type == PT_TLS)
      ranges.emplace_back(static_cast<std::byte*>(image_.dlpi_tls_data), segment.p_memsz);
  }
  for (const ElfW(Phdr) & segment : segments())
    if (segment.p_type == PT_GNU_RELRO) cut_out(ranges, memory_of(segment));
  for (const MutableBytes foreign : variables_of_libraries()) cut_out(ranges, foreign);
  return ranges;
}

int Program::run() const {
  int count = 0;
  while (arguments_[count]) ++count;
  // Each rank gets its own copy of the arguments, since it may change them and use them until it exits.
  auto** copies = static_cast<char**>(std::calloc(count + 1, sizeof(char*)));
  std::transform(arguments_, arguments_ + count, copies, ::strdup);
  if (init_)
    init_(count, copies, environ);
  else
    for (const Constructor constructor : array_in<Constructor>(main_object(), DT_INIT_ARRAY, DT_INIT_ARRAYSZ))
      constructor(count, copies, environ);
  return main_(count, copies, environ);
}

}  // namespace weft::sim
