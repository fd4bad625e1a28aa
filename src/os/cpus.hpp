// Sets of CPUs, affinity, and the CPU quota of this process.
#pragma once

#include <sched.h>

#include <string>
#include <string_view>
#include <vector>

namespace weft::os {

class CpuSet {
 public:
  // The calling thread's affinity, which the kernel keeps inside the cpuset.
  static CpuSet allowed();
  // The affinity of another process; empty if it cannot be read.
  static CpuSet allowed_for(pid_t process);
  // From the kernel's list form, such as "0-3,8". Pieces that are not numbers are skipped.
  static CpuSet parse(std::string_view list);
  static CpuSet only(int cpu);

  bool has(int cpu) const { return cpu >= 0 && CPU_ISSET_S(cpu, sizeof bits_, bits_); }
  void add(int cpu) { CPU_SET_S(cpu, sizeof bits_, bits_); }
  int count() const { return CPU_COUNT_S(sizeof bits_, bits_); }
  std::vector<int> members() const;
  std::string list() const;

  CpuSet& operator&=(const CpuSet& other);
  CpuSet& operator|=(const CpuSet& other);

  // Binds the calling thread to this set. It is one system call, so a child may make it after vfork.
  bool apply() const { return ::sched_setaffinity(0, sizeof bits_, bits_) == 0; }

 private:
  static constexpr int capacity = 8192;  // the most that Linux can be built for

  cpu_set_t bits_[capacity / CPU_SETSIZE]{};
};

// How many of `cpus` can be kept busy at once under the CPU quotas of this process's control groups.
// `root` is prefixed to the paths of /proc and /sys.
int usable_cores(const CpuSet& cpus, const std::string& root = "");

// Moves the calling thread to `cpu` without binding it there.
void move_to_cpu(int cpu);

// A rank's share of its node: part `index` of `count` equal parts of the CPUs that the node's ranks have.
struct CpuShare {
  int index, count;
  int cpus;  // 0 in a simulation

  bool is_oversubscribed() const { return count > cpus; }
  int ranks_per_cpu() const { return cpus > 0 ? (count + cpus - 1) / cpus : count; }
  // Moves the calling thread into this share without binding it there, unless it is bound already. With more
  // ranks than CPUs, the CPUs are assigned round-robin.
  void move_into() const;
};

}  // namespace weft::os
