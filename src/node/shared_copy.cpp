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

// Prefetches `ahead` bytes in advance: the target for a write to shared memory, the source for a read. It
// stops at the end of the buffer, so as not to take lines from the core that works behind it.
template <bool is_write>
WEFT_VECTOR_CODE void copy_with_prefetch(std::byte* to, const std::byte* from, Size size, Size ahead) {
  const auto prefetch = [=](Size at) {
    is_write ? os::prefetch_for_writing(to + at) : __builtin_prefetch(from + at, 0, 2);
  };
  Size at = 0;
  for (; at < std::min(size, ahead); at += cache_line) prefetch(at);
  for (at = 0; at + cache_line <= size; at += cache_line) {
    if (ahead < size - at) prefetch(at + ahead);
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

template <bool prefetches_target>
WEFT_VECTOR_CODE void read_exclusively(std::byte* to, std::byte* from, Size size, Size ahead = 0) {
  Size at = 0;
  for (; at + cache_line <= size; at += cache_line) {
    if (prefetches_target && ahead < size - at) os::prefetch_for_writing(to + at + ahead);
    copy_line(to + at, from + at);
    dirty_line(from + at);
  }
  copy_rest(to, from, at, size);
  if (at < size) dirty_line(from + at);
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
  copy_with_prefetch<true>(to, from, size, policy.write_prefetch_distance);
}

void copy_from_shared(const NodePolicy& policy, std::byte* to, std::byte* from, Size size, Stores stores) {
  if (!policy.exclusive_reads || !can_run_vector_code()) return copy_rest(to, from, 0, size);
  stores == Stores::string ? read_string(policy, to, from, size) : read_exclusively<false>(to, from, size);
}

void stream_from_shared(const NodePolicy& policy, std::byte* to, std::byte* from, Size size, Stores stores) {
  if (!policy.exclusive_reads || !can_run_vector_code()) return copy_rest(to, from, 0, size);
  switch (stores) {
    case Stores::plain: return read_exclusively<true>(to, from, size, policy.target_prefetch_distance);
    case Stores::string: return read_string(policy, to, from, size);
    case Stores::uncached: return copy_with_prefetch<false>(to, from, size, policy.source_prefetch_distance);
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
