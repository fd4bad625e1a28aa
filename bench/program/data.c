#include "data.h"

#include <string.h>

#include "buffers.h"

// Primes, so that no block of a usual size can stand in for another.
enum { PATTERN_PERIOD = 65521, OWNER_SHIFT = 257, NUMBER_PERIOD = 251 };
// Whole periods, so that all pieces of a buffer are alike.
enum {
  PATTERN_PIECE = LONGEST_PIECE - LONGEST_PIECE % PATTERN_PERIOD,
  NUMBER_PIECE = LONGEST_PIECE - LONGEST_PIECE % (NUMBER_PERIOD * sizeof(double))
};

// Two periods with no zero in them, so that a whole period starts at every place in the first.
static const unsigned char* pattern_at(int owner, size_t position) {
  static unsigned char pattern[2 * PATTERN_PERIOD];
  if (!pattern[0]) {
    unsigned state = 1;
    for (int i = 0; i < PATTERN_PERIOD; i++) {
      state = state * 1664525 + 1013904223;
      pattern[i] = pattern[i + PATTERN_PERIOD] = (unsigned char)(1 + (state >> 16) % 255);
    }
  }
  return pattern + (position + (size_t)owner * OWNER_SHIFT) % PATTERN_PERIOD;
}

static size_t at_most(size_t limit, size_t bytes) { return bytes < limit ? bytes : limit; }

void fill_pattern(void* to, int owner, size_t bytes) {
  for (size_t start = 0; start < bytes; start += PATTERN_PIECE) {
    const size_t length = at_most(PATTERN_PIECE, bytes - start);
    char* piece = draft_piece((char*)to + start);
    for (size_t at = 0; at < length; at += PATTERN_PERIOD)
      memcpy(piece + at, pattern_at(owner, 0), at_most(PATTERN_PERIOD, length - at));
    write_piece((char*)to + start, length);
  }
}

bool holds_pattern(const void* data, int owner, size_t from, size_t bytes) {
  for (size_t start = 0; start < bytes; start += PATTERN_PIECE) {
    const size_t length = at_most(PATTERN_PIECE, bytes - start);
    const char* piece = read_piece((const char*)data + start, length);
    for (size_t at = 0; at < length; at += PATTERN_PERIOD)
      if (memcmp(piece + at, pattern_at(owner, from), at_most(PATTERN_PERIOD, length - at)) != 0)
        return false;
  }
  return true;
}

void fill_numbers(void* to, int owner, size_t bytes) {
  for (size_t start = 0; start < bytes; start += NUMBER_PIECE) {
    const size_t length = at_most(NUMBER_PIECE, bytes - start);
    double* numbers = draft_piece((char*)to + start);
    for (size_t i = 0; i < length / sizeof *numbers; i++) numbers[i] = owner + 1 + (int)(i % NUMBER_PERIOD);
    write_piece((char*)to + start, length);
  }
}

bool holds_sums(const void* data, int owners, long times, size_t from, size_t bytes) {
  const double of_ranks = (double)owners * (owners + 1) / 2;
  for (size_t start = 0; start < bytes; start += NUMBER_PIECE) {
    const size_t length = at_most(NUMBER_PIECE, bytes - start);
    const double* sums = read_piece((const char*)data + start, length);
    for (size_t i = 0; i < length / sizeof *sums; i++) {
      const int of_position = (int)((from / sizeof *sums + i) % NUMBER_PERIOD);
      if (sums[i] != (double)times * (of_ranks + (double)owners * of_position)) return false;
    }
  }
  return true;
}

bool holds_counter(const void* data, long long value) {
  return *(const long long*)read_piece(data, sizeof value) == value;
}
