/* Preloaded, it shows a job 16 cores, so that a small machine takes the paths for ranks with a core each. */
#define _GNU_SOURCE
#include <sched.h>

int sched_getaffinity(pid_t pid, size_t cpusetsize, cpu_set_t* cpuset) {
  (void)pid;
  CPU_ZERO_S(cpusetsize, cpuset);
  for (int cpu = 0; cpu < 16; cpu++) CPU_SET_S(cpu, cpusetsize, cpuset);
  return 0;
}

int sched_setaffinity(pid_t pid, size_t cpusetsize, const cpu_set_t* cpuset) {
  (void)pid, (void)cpusetsize, (void)cpuset;
  return 0;
}
