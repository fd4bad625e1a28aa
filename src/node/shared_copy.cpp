#include "node/shared_copy.hpp"

#include <algorithm>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#define WEFT_VECTOR_CODE [[gnu::target("avx")]]
#else
#define WEFT_VECTOR_CODE
#endif

namespace weft {
namespace {

#if defined(__x86_64__)

// A policy can be forced on any processor, so each use of a vector kernel checks this.
bool can_run_vector_code() { return __builtin_cpu_supports("avx"); }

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

bool can_run_vector_code() { return true; }
void move_string(std::byte* to, const std::byte* from, Size size) { std::memcpy(to, from, size); }
template <bool = false>
void copy_line(std::byte* to, const std::byte* from) {
  std::memcpy(to, from, cache_line);
}
void finish_uncached_stores() {}

#endif

// Removes the line from the other cores' caches, at the price of its first byte.
void dirty_line(std::byte* line) { *static_cast<volatile std::byte*>(line) = std::byte{}; }

// Copies the bytes from offset `at` to the end.
void copy_rest(std::byte* to, const std::byte* from, Size at, Size size) {
  if (at < size) std::memcpy(to + at, from + at, size - at);
}

// The prefetch stops at the end of the buffer, so as not to take lines from the core that works behind it.
WEFT_VECTOR_CODE void write_with_prefetch(std::byte* to, const std::byte* from, Size size, Size ahead) {
  Size at = 0;
  for (; at < std::min(size, ahead); at += cache_line) os::prefetch_for_writing(to + at);
  for (at = 0; at + cache_line <= size; at += cache_line) {
    if (ahead < size - at) os::prefetch_for_writing(to + at + ahead);
    copy_line(to + at, from + at);
  }
  copy_rest(to, from, at, size);
}

template <class Source>  // one that is not const is read exclusively
WEFT_VECTOR_CODE void write_uncached(std::byte* to, Source* from, Size size) {
  Size at = std::min<Size>(size, -reinterpret_cast<std::uintptr_t>(to) % cache_line);
  copy_rest(to, from, 0, at);
  for (; at + cache_line <= size; at += cache_line) {
    copy_line<true>(to + at, from + at);
    if constexpr (!std::is_const_v<Source>) dirty_line(from + at);
  }
  copy_rest(to, from, at, size);
  finish_uncached_stores();
}

template <bool is_exclusive>
WEFT_VECTOR_CODE inline void read_line(std::byte* to, std::byte* from, Size remaining, Size ahead) {
  if (ahead < remaining) os::prefetch_for_writing(to + ahead);
  copy_line(to, from);
  if (is_exclusive) dirty_line(from);
}

// The processor prefetches only so far along one run of addresses, which does not cover the latency of memory
// or of a far cache. So the thirds of a long buffer are read in turns. The target is prefetched by `ahead`.
template <bool is_exclusive>
WEFT_VECTOR_CODE void read_lines(const NodePolicy& policy, std::byte* to, std::byte* from, Size size,
                                 Size ahead = NodePolicy::never) {
  const Size third = size >= policy.interleaved_read_min ? size / cache_line / 3 * cache_line : 0;
  for (Size at = 0; at < third; at += cache_line)
    for (Size part = 0; part < 3; ++part)
      read_line<is_exclusive>(to + part * third + at, from + part * third + at, third - at, ahead);
  Size at = 3 * third;
  for (; at + cache_line <= size; at += cache_line)
    read_line<is_exclusive>(to + at, from + at, size - at, ahead);
  copy_rest(to, from, at, size);
  if (is_exclusive && at < size) dirty_line(from + at);
}

// rep movsb is slow to start. It is also slow if the target's offset in its page is the source's, or less
// than a line beyond it.
WEFT_VECTOR_CODE void read_string(const NodePolicy& policy, std::byte* to, const std::byte* from, Size size) {
  const auto lead =
      (reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from)) % (4 * KiB);
  if (size > policy.string_copy_min && lead >= cache_line) return move_string(to, from, size);
  Size at = 0;
  for (; at + cache_line <= size; at += cache_line) copy_line(to + at, from + at);
  copy_rest(to, from, at, size);
}

}  // namespace

void copy_to_shared(const NodePolicy& policy, std::byte* to, const std::byte* from, Size size,
                    Stores stores) {
  if (stores == Stores::string) return move_string(to, from, size);
  if (stores == Stores::uncached) return copy_uncached(policy, to, from, size);
  if (size < policy.prefetched_write_min || !can_run_vector_code()) return copy_rest(to, from, 0, size);
  write_with_prefetch(to, from, size, policy.write_prefetch_distance);
}

void copy_from_shared(const NodePolicy& policy, std::byte* to, std::byte* from, Size size, Stores stores) {
  if (!policy.exclusive_reads || !can_run_vector_code()) return copy_rest(to, from, 0, size);
  stores == Stores::string ? read_string(policy, to, from, size) : read_lines<true>(policy, to, from, size);
}

void stream_from_shared(const NodePolicy& policy, std::byte* to, std::byte* from, Size size, Stores stores) {
  if (!policy.exclusive_reads || !can_run_vector_code()) return copy_rest(to, from, 0, size);
  switch (stores) {
    case Stores::plain: return read_lines<true>(policy, to, from, size, policy.target_prefetch_distance);
    case Stores::string: return read_string(policy, to, from, size);
    case Stores::uncached: return read_lines<false>(policy, to, from, size);
  }
}

void copy_uncached(const NodePolicy& policy, std::byte* to, const std::byte* from, Size size) {
  if (!policy.uncached_stores || !can_run_vector_code()) return copy_rest(to, from, 0, size);
  write_uncached(to, from, size);
}

void stream_uncached(const NodePolicy& policy, std::byte* to, std::byte* from, Size size, Stores stores) {
  const bool is_exclusive = policy.exclusive_reads && stores == Stores::plain;
  if (is_exclusive && policy.uncached_stores && can_run_vector_code()) return write_uncached(to, from, size);
  copy_uncached(policy, to, from, size);
}

ExclusiveRead::ExclusiveRead(const NodePolicy& policy, std::byte* start, Size size)
    : start_(start), size_(policy.exclusive_reads ? size : 0) {
  // Asking for many lines before reading any would hold the reader up.
  if (size_ <= policy.exclusive_prefetch_max) prefetch_exclusively(policy, start_, size_);
}

ExclusiveRead::~ExclusiveRead() {
  for (Size at = 0; at < size_; at += cache_line) dirty_line(start_ + at);
}

}  // namespace weft
