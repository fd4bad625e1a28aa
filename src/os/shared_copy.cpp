#include "os/shared_copy.hpp"

#include <algorithm>
#include <cstring>

#include "os/prefetch.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#define WEFT_VECTOR_CODE [[gnu::target("avx")]]
#else
#define WEFT_VECTOR_CODE
#endif

namespace weft::os {
namespace {

constexpr Size claimed_ahead = 1 * KiB;
constexpr Size long_write = 4 * KiB;
constexpr Size shortest_string = 8 * KiB;
constexpr Size shortest_string_in_own_lines = KiB + 1;
constexpr Size taken_ahead = 512;
constexpr Size fetched_ahead = 4 * KiB;
// Asking for more lines than this before reading any holds the reader up.
constexpr Size longest_taken_at_once = 6 * KiB;

#if defined(__x86_64__)

bool has_vectors() { return __builtin_cpu_supports("avx"); }
// Intel's processors gain only from claiming the lines of a long write, and lose by the rest.
bool is_tuned() { return __builtin_cpu_is("amd") && has_vectors(); }

bool is_zen_5_or_later() {
  static const bool is_it = [] {
    constexpr unsigned zen_5 = 0x1a;
    unsigned version = 0, unused = 0;
    __get_cpuid(1, &version, &unused, &unused, &unused);
    const unsigned family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
    return is_tuned() && family >= zen_5;
  }();
  return is_it;
}

void move_string(std::byte* to, const std::byte* from, Size size) {
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

template <bool is_uncached = false>
WEFT_VECTOR_CODE inline void copy_line(std::byte* to, const std::byte* from) {
  const auto* source = reinterpret_cast<const __m256i*>(from);
  auto* target = reinterpret_cast<__m256i*>(to);
  const __m256i low = _mm256_loadu_si256(source), high = _mm256_loadu_si256(source + 1);
  if constexpr (is_uncached) {
    _mm256_stream_si256(target, low);
    _mm256_stream_si256(target + 1, high);
  } else {
    _mm256_storeu_si256(target, low);
    _mm256_storeu_si256(target + 1, high);
  }
}
void finish_uncached_stores() { _mm_sfence(); }

#else

bool has_vectors() { return false; }
bool is_tuned() { return false; }
bool is_zen_5_or_later() { return false; }
void move_string(std::byte* to, const std::byte* from, Size size) { std::memcpy(to, from, size); }
template <bool = false>
void copy_line(std::byte* to, const std::byte* from) {
  std::memcpy(to, from, cache_line);
}
void finish_uncached_stores() {}

#endif

void spoil(std::byte* line) { *static_cast<volatile std::byte*>(line) = std::byte{}; }

void copy_rest(std::byte* to, const std::byte* from, Size at, Size size) {
  if (at < size) std::memcpy(to + at, from + at, size - at);
}

// No fetch goes beyond the end, since that would take lines from the core that is at work there.
WEFT_VECTOR_CODE void write_lines(std::byte* to, const std::byte* from, Size size) {
  Size at = 0;
  for (; at < std::min(size, claimed_ahead); at += cache_line) prefetch_for_writing(to + at);
  for (at = 0; at + cache_line <= size; at += cache_line) {
    if (at + claimed_ahead < size) prefetch_for_writing(to + at + claimed_ahead);
    copy_line(to + at, from + at);
  }
  copy_rest(to, from, at, size);
}

template <bool claims_target>
WEFT_VECTOR_CODE void take_lines(std::byte* to, std::byte* from, Size size) {
  Size at = 0;
  for (; at + cache_line <= size; at += cache_line) {
    if (claims_target && at + taken_ahead < size) prefetch_for_writing(to + at + taken_ahead);
    copy_line(to + at, from + at);
    spoil(from + at);
  }
  copy_rest(to, from, at, size);
  if (at < size) spoil(from + at);
}

// A string move is slow when the target lies at the source's place in its page, or a little beyond.
WEFT_VECTOR_CODE void read_string(std::byte* to, const std::byte* from, Size size) {
  const auto lead =
      (reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from)) % (4 * KiB);
  if (lead >= cache_line) return move_string(to, from, size);
  Size at = 0;
  for (; at + cache_line <= size; at += cache_line) copy_line(to + at, from + at);
  copy_rest(to, from, at, size);
}

WEFT_VECTOR_CODE void stream_lines(std::byte* to, const std::byte* from, Size size) {
  Size at = std::min<Size>(size, -reinterpret_cast<std::uintptr_t>(to) % cache_line);
  copy_rest(to, from, 0, at);
  for (; at + cache_line <= size; at += cache_line) copy_line<true>(to + at, from + at);
  copy_rest(to, from, at, size);
  finish_uncached_stores();
}

WEFT_VECTOR_CODE void fetch_lines(std::byte* to, const std::byte* from, Size size) {
  Size at = 0;
  for (; at < std::min(size, fetched_ahead); at += cache_line) __builtin_prefetch(from + at, 0, 2);
  for (at = 0; at + cache_line <= size; at += cache_line) {
    if (at + fetched_ahead < size) __builtin_prefetch(from + at + fetched_ahead, 0, 2);
    copy_line(to + at, from + at);
  }
  copy_rest(to, from, at, size);
}

}  // namespace

Stores stores_for(Size size, bool is_far) {
  if (is_far) return Stores::uncached;
  return size >= shortest_string && has_fast_strings() ? Stores::string : Stores::plain;
}

Stores stores_for_own_lines(Size size) {
  return size >= shortest_string_in_own_lines && has_fast_strings() ? Stores::string : Stores::plain;
}

void copy_to_shared(std::byte* to, const std::byte* from, Size size, Stores stores) {
  if (stores == Stores::string) return move_string(to, from, size);
  if (stores == Stores::uncached) return copy_uncached(to, from, size);
  const bool claims = size >= long_write ? has_vectors() : is_tuned();
  claims ? write_lines(to, from, size) : copy_rest(to, from, 0, size);
}

void copy_from_shared(std::byte* to, std::byte* from, Size size, Stores stores) {
  if (stores == Stores::string) return read_string(to, from, size);
  is_tuned() ? take_lines<false>(to, from, size) : copy_rest(to, from, 0, size);
}

void stream_from_shared(std::byte* to, std::byte* from, Size size, Stores stores) {
  if (!is_tuned()) return copy_rest(to, from, 0, size);
  switch (stores) {
    case Stores::plain: return take_lines<true>(to, from, size);
    case Stores::string: return read_string(to, from, size);
    case Stores::uncached: return fetch_lines(to, from, size);
  }
}

void copy_uncached(std::byte* to, const std::byte* from, Size size) {
  is_tuned() ? stream_lines(to, from, size) : copy_rest(to, from, 0, size);
}

bool has_fast_strings() { return is_zen_5_or_later(); }

bool has_fast_uncached_stores() { return is_tuned() && !has_fast_strings(); }

bool has_fast_double_copy() { return is_tuned(); }

SoleReading::SoleReading(std::byte* start, Size size) : start_(start), size_(is_tuned() ? size : 0) {
  if (size_ > longest_taken_at_once) return;
  for (Size at = 0; at < size_; at += cache_line) prefetch_for_writing(start_ + at);
}

SoleReading::~SoleReading() {
  for (Size at = 0; at < size_; at += cache_line) spoil(start_ + at);
}

}  // namespace weft::os
