// Test data that depends on its owner and its position, and is quick to write and to check. It may lie in
// any memory of buffers.h.
#pragma once

#include <stdbool.h>
#include <stddef.h>

void fill_pattern(void* to, int owner, size_t bytes);
bool holds_pattern(const void* data, int owner, size_t from, size_t bytes);

// Small whole numbers as doubles, so that a sum is exact in any order.
void fill_numbers(void* to, int owner, size_t bytes);
// Whether `data` is `times` the sum of the numbers of the first `owners` ranks, from byte `from` on.
bool holds_sums(const void* data, int owners, long times, size_t from, size_t bytes);

bool holds_counter(const void* data, long long value);
