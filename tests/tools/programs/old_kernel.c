/* Runs a command as on a kernel that has no userfaultfd, pidfd or membarrier.
 *
 *   old_kernel COMMAND... */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REFUSE_IF(comparison, number)                     \
  BPF_JUMP(BPF_JMP | (comparison) | BPF_K, number, 0, 1), \
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS)

/* All calls since Linux 5.1 have numbers from here on, on every processor. The first is pidfd_send_signal. */
enum { FIRST_RECENT_CALL = 424 };

int main(int argc, char** argv) {
  struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                REFUSE_IF(BPF_JEQ, SYS_userfaultfd), REFUSE_IF(BPF_JEQ, SYS_membarrier),
                                REFUSE_IF(BPF_JGE, FIRST_RECENT_CALL),
                                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
  if (argc > 1 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0 && syscall(SYS_membarrier, 0, 0) < 0)
    execvp(argv[1], argv + 1);
  return 127;
}
