/* Linked into another program, this interrupts its system calls with a timer signal every millisecond. */
#include <signal.h>
#include <stddef.h>
#include <sys/time.h>

static void ignore(int signal) { (void)signal; }

__attribute__((constructor)) static void start_timer(void) {
  const struct sigaction without_restart = {.sa_handler = ignore};
  const struct itimerval often = {{0, 1000}, {0, 1000}};
  sigaction(SIGALRM, &without_restart, NULL);
  setitimer(ITIMER_REAL, &often, NULL);
}
