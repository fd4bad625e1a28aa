// Debuggers take the layout of MPIR_PROCDESC from the debug information, so this file is always built with
// -g.
#include "launcher/mpir.hpp"

#include <unistd.h>

#include <climits>
#include <utility>

#include "base/error.hpp"
#include "launcher/wire.hpp"

#define WEFT_FOR_DEBUGGERS [[gnu::used, gnu::retain, gnu::visibility("default")]]

extern "C" {

struct MPIR_PROCDESC {
  const char* host_name;
  const char* executable_name;
  int pid;
};

WEFT_FOR_DEBUGGERS MPIR_PROCDESC* volatile MPIR_proctable = nullptr;
WEFT_FOR_DEBUGGERS volatile int MPIR_proctable_size = 0;
WEFT_FOR_DEBUGGERS volatile int MPIR_being_debugged = 0;
WEFT_FOR_DEBUGGERS volatile int MPIR_debug_state = 0;
// The next two tell by their presence that mpiexec is no rank, and that it lets the ranks go on by itself.
WEFT_FOR_DEBUGGERS int MPIR_i_am_starter = 1;
WEFT_FOR_DEBUGGERS int MPIR_partial_attach_ok = 1;

WEFT_FOR_DEBUGGERS [[gnu::noinline]] void MPIR_Breakpoint() { asm volatile("" ::: "memory"); }
}

namespace weft::launcher {
namespace {

constexpr int mpir_debug_spawned = 1;

}  // namespace

bool is_being_debugged() { return MPIR_being_debugged != 0; }

// A program's path is sent only where it differs from that of the rank before.
std::string encode_processes(const std::vector<pid_t>& pids) {
  std::string bytes, previous;
  Encoder encode(bytes);
  for (const pid_t pid : pids) {
    char buffer[PATH_MAX];
    const ssize_t length = ::readlink(fmt::format("/proc/{}/exe", pid).c_str(), buffer, sizeof buffer);
    const std::string path(buffer, std::max<ssize_t>(length, 0));
    encode(pid);
    encode(std::exchange(previous, path) == path ? "" : path);
  }
  return bytes;
}

ProcessTable::~ProcessTable() {
  MPIR_proctable_size = 0;
  delete[] MPIR_proctable;
  MPIR_proctable = nullptr;
}

bool ProcessTable::add_node(int node, std::string_view encoded) {
  const Placement& placement = plan_.placement;
  if (!MPIR_proctable) MPIR_proctable = new MPIR_PROCDESC[placement.rank_count()]{};
  const std::string& host = plan_.hosts.at(node);
  Decoder decode(encoded);
  for (int local = 0; local < placement.ranks_on(node); ++local) {
    int pid = 0;
    std::string program;
    decode(pid);
    decode(program);
    if (local == 0 || !program.empty()) programs_.push_back(std::move(program));
    MPIR_proctable[placement.rank_at(node, local)] = {host.c_str(), programs_.back().c_str(), pid};
  }
  if (++nodes_ < placement.node_count()) return false;
  MPIR_proctable_size = placement.rank_count();
  MPIR_debug_state = mpir_debug_spawned;
  MPIR_Breakpoint();
  return true;
}

}  // namespace weft::launcher
