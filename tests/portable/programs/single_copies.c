/* Two ranks exchange large messages. Each prints whether it or its peer made a copy by cross-memory attach.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static _Atomic int copies;
static char sent[1 << 20], received[1 << 20];

/* This takes the place of libc's for the MPI library too. */
ssize_t process_vm_readv(pid_t pid, const struct iovec* local, unsigned long local_count,
                         const struct iovec* remote, unsigned long remote_count, unsigned long flags) {
  const ssize_t copied = syscall(SYS_process_vm_readv, pid, local, local_count, remote, remote_count, flags);
  if (copied > 1024) copies++;
  return copied;
}

int main(void) {
  int rank = 0, wrong = 0;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int round = 1; round <= 8; round++) {
    memset(sent, round + rank, sizeof sent);
    MPI_Sendrecv(sent, sizeof sent, MPI_BYTE, 1 - rank, 0, received, sizeof received, MPI_BYTE, 1 - rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (size_t i = 0; i < sizeof received; i++) wrong |= received[i] != round + 1 - rank;
  }
  int all_copies = copies;
  MPI_Allreduce(MPI_IN_PLACE, &all_copies, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  puts(all_copies > 0 ? "single copy" : "two copies");
  MPI_Finalize();
  return wrong;
}
