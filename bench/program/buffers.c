#include "buffers.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE = 4096 };

static Memory memory;
// Null where the host uses the buffers directly. It could use managed ones, but that would move their pages.
static void* host_copy;

static void* allocate(Memory kind, size_t bytes) {
  void* buffer =
      kind == HOST_MEMORY ? aligned_alloc(PAGE, (bytes / PAGE + 1) * PAGE) : allocate_with_gpu(kind, bytes);
  if (!buffer) {
    fprintf(stderr, "weft bench: no memory for a buffer of %zu bytes; lower --max or --buffer\n", bytes);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return buffer;
}

void choose_memory(Memory kind) {
  memory = kind;
  if (kind == CUDA_MEMORY || kind == MANAGED_MEMORY) host_copy = allocate(PINNED_MEMORY, LONGEST_PIECE);
}

void* allocate_buffer(size_t bytes) { return allocate(memory, bytes); }

void free_buffer(void* buffer) {
  if (memory == HOST_MEMORY)
    free(buffer);
  else
    free_with_gpu(memory, buffer);
}

void clear_buffer(void* buffer, size_t bytes) {
  if (bytes == 0) return;
  if (host_copy) {
    start_gpu_clear(buffer, bytes);
    wait_for_gpu();
  } else {
    memset(buffer, 0, bytes);
  }
}

void* draft_piece(void* to) { return host_copy ? host_copy : to; }

void write_piece(void* to, size_t bytes) {
  if (!host_copy) return;
  start_gpu_copy(to, host_copy, bytes);
  wait_for_gpu();
}

const void* read_piece(const void* from, size_t bytes) {
  if (!host_copy) return from;
  start_gpu_copy(host_copy, from, bytes);
  wait_for_gpu();
  return host_copy;
}
