// glibc's malloc lays "chunks" end to end. The second word of a chunk is its size, whose low bits are flags,
// and the program's block follows that word. The block also covers the first word of the next chunk.
#include "check/allocations.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "base/text.hpp"
#include "os/files.hpp"

namespace weft::check {
namespace {

constexpr std::uintptr_t header_size = 16, least_chunk = 32;
constexpr std::uintptr_t previous_in_use = 1, is_own_mapping = 2, flags = 7;
// By default, shorter blocks get no mapping of their own, and longer ones do not go to the thread's cache.
constexpr std::uintptr_t least_mapped_chunk = 128 * KiB, longest_cached_block = 1032;

std::uintptr_t heap_end() { return reinterpret_cast<std::uintptr_t>(::sbrk(0)); }
std::uintptr_t word_at(std::uintptr_t address) {
  return *reinterpret_cast<volatile std::uintptr_t*>(address);
}

// 0 unless a chunk that ends within the heap could be there.
std::uintptr_t chunk_size(std::uintptr_t chunk, std::uintptr_t end) {
  if (chunk + least_chunk > end) return 0;
  const std::uintptr_t size = word_at(chunk + 8) & ~previous_in_use;
  return size >= least_chunk && size % 16 == 0 && size <= end - chunk ? size : 0;
}

std::optional<Heap::Block> own_mapping_at(std::uintptr_t start) {
  const std::uintptr_t chunk = start - header_size;
  if (chunk % os::page_size() != 0 || word_at(chunk) != 0) return std::nullopt;
  const std::uintptr_t size = word_at(chunk + 8) & ~flags;
  const bool fits = (word_at(chunk + 8) & flags) == is_own_mapping && size % os::page_size() == 0 &&
                    size >= least_mapped_chunk && is_mapped(chunk, chunk + size);
  return fits ? std::optional(Heap::Block{start, chunk + size, false}) : std::nullopt;
}

// A block in the thread's cache looks as if it were in use. It is free if malloc hands it out.
bool is_in_cache(const Heap::Block& block) {
  if (block.end - block.start > longest_cached_block) return false;
  void* (*const volatile allocate)(std::size_t) = std::malloc;  // or the compiler would assume the answer
  std::array<void*, 8> taken{};
  bool is_found = false;
  for (void*& one : taken)
    is_found |= reinterpret_cast<std::uintptr_t>(one = allocate(block.end - block.start)) == block.start;
  for (std::size_t i = taken.size(); i-- > 0;) std::free(taken[i]);
  return is_found;
}

}  // namespace

Heap::Heap() {
  Dl_info owner{};
  if (!::dladdr(::dlsym(RTLD_DEFAULT, "malloc"), &owner) || !std::strstr(owner.dli_fname, "/libc.so")) return;
  constexpr std::size_t start_brk = 47 - 3;  // proc(5) numbers it 47, and the state 3
  const auto fields = os::process_fields("self");
  if (fields.size() > start_brk) first_ = round_up(parse_integer(fields[start_brk]).value_or(0), 16);
}

bool Heap::contains(std::uintptr_t address) const {
  return first_ != 0 && address >= first_ + header_size && address < heap_end();
}

std::optional<Heap::Block> Heap::block_of(std::uintptr_t start, std::uintptr_t end) {
  constexpr Size credit_for_a_call = 16;
  if (!contains(start)) return first_ != 0 ? own_mapping_at(start) : std::nullopt;
  credit_ += credit_for_a_call;
  if (credit_ <= 0 && !looks_faulty(start, end)) return std::nullopt;
  std::optional<Block> block = walk_to(start);
  if (!block) return std::nullopt;
  // Another thread may be changing the heap, so a fault must be seen twice.
  if ((block->is_free || end > block->end) && walk_to(start) != block) return std::nullopt;
  block->is_free = block->is_free || is_in_cache(*block);
  return block;
}

// Assumes that `start` is the start of a block. The program's own data could look like a header, so only the
// walk from the first chunk is proof.
bool Heap::looks_faulty(std::uintptr_t start, std::uintptr_t end) const {
  const std::uintptr_t chunk = start - header_size, limit = heap_end();
  const std::uintptr_t size = start % 16 == 0 ? chunk_size(chunk, limit) : 0;
  if (size == 0) return false;
  std::uintptr_t next = chunk + size;
  for (int links = 0; links < 3 && next != limit; ++links) {
    const std::uintptr_t step = chunk_size(next, limit);
    if (step == 0) return false;
    next += step;
  }
  return chunk + size == limit || end > chunk + size + 8 || !(word_at(chunk + size + 8) & previous_in_use);
}

std::optional<Heap::Block> Heap::walk_to(std::uintptr_t address) {
  const std::uintptr_t limit = heap_end();
  for (std::uintptr_t chunk = first_; const std::uintptr_t size = chunk_size(chunk, limit); chunk += size) {
    --credit_;
    const std::uintptr_t next = chunk + size;
    if (address < chunk + header_size) return std::nullopt;
    if (next == limit) return Block{chunk + header_size, limit, true};  // the last chunk is the unused rest
    if (address >= next + 8) continue;
    if (chunk_size(next, limit) == 0) return std::nullopt;
    return Block{chunk + header_size, next + 8, !(word_at(next + 8) & previous_in_use)};
  }
  return std::nullopt;
}

}  // namespace weft::check
