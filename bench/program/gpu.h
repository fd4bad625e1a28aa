// The GPU of this rank. The CUDA driver is loaded at run time, so the program builds without a toolkit.
// After `open_gpu`, a call that the driver refuses ends the job.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef enum { HOST_MEMORY, CUDA_MEMORY, MANAGED_MEMORY, PINNED_MEMORY, MEMORY_KINDS } Memory;

// The job's GPUs, as rank 0 knows them.
typedef struct {
  char name[256];  // of rank 0's
  int count;
  bool first_and_last_share;
} Gpus;

// Collective over MPI_COMM_WORLD. If any rank has no GPU, one of them says why and all get false.
bool open_gpu(Gpus* gpus);
// Does nothing in a run without GPUs.
void use_gpu_in_this_thread(void);

// For every kind but HOST_MEMORY. Null if there is no room.
void* allocate_with_gpu(Memory kind, size_t bytes);
void free_with_gpu(Memory kind, void* buffer);

// MPIs mark a device allocation so that every copy of it blocks. This takes the mark off.
void unblock_gpu_copies(void* buffer);
// These two may return before they are complete.
void start_gpu_copy(void* to, const void* from, size_t bytes);
void start_gpu_clear(void* to, size_t bytes);
void wait_for_gpu(void);
