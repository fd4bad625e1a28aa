// The memory that benchmarks hand to MPI, of the kind that --memory names. Only these calls may touch it.
#pragma once

#include "gpu.h"

// Of the bytes that `write_piece` and `read_piece` take at once.
enum { LONGEST_PIECE = 4 << 20 };

// Once, before the other calls. Every kind but HOST_MEMORY needs `open_gpu` first.
void choose_memory(Memory kind);

void* allocate_buffer(size_t bytes);
void free_buffer(void* buffer);
void clear_buffer(void* buffer, size_t bytes);

// Where the host may write the piece at `to`. `write_piece` then puts it in its place.
void* draft_piece(void* to);
void write_piece(void* to, size_t bytes);
// The piece itself, or a host copy that lasts until the next call.
const void* read_piece(const void* from, size_t bytes);
