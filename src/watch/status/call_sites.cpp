#include "watch/status/call_sites.hpp"

#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/text.hpp"
#include "os/local_socket.hpp"
#include "os/thread.hpp"
#include "watch/status/mpi_libraries.hpp"

namespace weft::watch {
namespace {

std::string absolute_path(const char* name) {
  if (*name == '/') return name;
  std::error_code ignored;
  if (*name == '\0') return std::filesystem::read_symlink("/proc/self/exe", ignored);
  return std::filesystem::canonical(name, ignored);
}

// An exception must not pass through dl_iterate_phdr, so without memory the list ends early.
int add_module(dl_phdr_info* info, std::size_t, void* modules) try {
  Module found{UINTPTR_MAX, 0, info->dlpi_addr, absolute_path(info->dlpi_name)};
  for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD) continue;
    found.start = std::min<std::uintptr_t>(found.start, found.base + segment.p_vaddr);
    found.end = std::max<std::uintptr_t>(found.end, found.base + segment.p_vaddr + segment.p_memsz);
  }
  if (!found.path.empty()) static_cast<Modules*>(modules)->push_back(std::move(found));
  return 0;
} catch (const std::bad_alloc&) {
  return 1;
}

}  // namespace

int start_tool(std::vector<const char*> command, int socket, bool is_captured) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
  if (is_captured) {
    ::posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO);
    ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  }
  char* no_variables[] = {nullptr};  // so nothing is preloaded, and no debuginfod server is asked
  command.push_back(nullptr);
  pid_t pid = 0;
  const int error =
      ::posix_spawn(&pid, command[0], &actions, nullptr, const_cast<char**>(command.data()), no_variables);
  ::posix_spawn_file_actions_destroy(&actions);
  errno = error;
  return error == 0 ? pid : -1;
}

std::string run_tool(std::vector<const char*> command, std::string_view input, int enclosed, int seconds) {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return {};
  const os::Descriptor own_end(ends[0]);
  const pid_t pid = start_tool(std::move(command), ends[1], /*is_captured=*/true);
  ::close(ends[1]);
  if (pid < 0) return {};

  const os::SignalsBlocked uninterrupted;
  os::send_with_descriptor(own_end.get(), input, enclosed);
  ::shutdown(own_end.get(), SHUT_WR);
  std::string output;
  std::array<char, 512> piece;
  ssize_t got = -1;
  for (pollfd ready{own_end.get(), POLLIN, 0}; ::poll(&ready, 1, 1000 * seconds) > 0;) {
    if ((got = ::read(own_end.get(), piece.data(), piece.size())) <= 0) break;
    output.append(piece.data(), got);
  }
  if (got != 0) ::kill(pid, SIGKILL);
  ::waitpid(pid, nullptr, 0);
  return output;
}

Modules loaded_modules() {
  Modules modules;
  ::dl_iterate_phdr(add_module, &modules);
  return modules;
}

const Module* module_at(const Modules& modules, const void* address) {
  const auto number = reinterpret_cast<std::uintptr_t>(address);
  for (const Module& module : modules)
    if (number >= module.start && number < module.end) return &module;
  return nullptr;
}

std::string site_of(const Modules& modules, const void* address) {
  const Module* module = module_at(modules, address);
  if (!module) return {};
  return fmt::format("{}+{:#x}", module->path, reinterpret_cast<std::uintptr_t>(address) - module->base);
}

bool is_in_binding(const Modules& modules, const void* address) {
  const Module* module = module_at(modules, address);
  const std::string_view name = module ? file_name(module->path) : "";
  return std::ranges::any_of(interfaces,
                             [&](const auto& abi) { return is_among(name, abi.fortran_sonames); });
}

const void* skip_bindings(const Modules& modules, const void* address) {
  struct Search {
    const Modules& modules;
    const void* address;
    bool has_passed = false;
  } search{modules, address};
  const auto visit = [](_Unwind_Context* frame, void* data) {
    Search& state = *static_cast<Search*>(data);
    const auto* here = reinterpret_cast<const void*>(_Unwind_GetIP(frame));
    state.has_passed = state.has_passed || here == state.address;
    if (!state.has_passed || is_in_binding(state.modules, here)) return _URC_NO_REASON;
    state.address = here;
    return _URC_END_OF_STACK;
  };
  if (is_in_binding(modules, address)) _Unwind_Backtrace(visit, &search);
  return search.address;
}

void resolve_source_lines(SourceLines& lines, const std::string& weft_tool) {
  std::vector<const char*> command{weft_tool.c_str(), "lines", "--"};
  std::vector<std::string*> answers;
  for (auto& [site, words] : lines) {
    if (site.empty()) continue;
    words = file_name(site);
    command.push_back(site.c_str());
    answers.push_back(&words);
  }
  if (answers.empty()) return;
  const std::string output = run_tool(command);
  const auto found = split(output, '\n');
  for (std::size_t i = 0; i < std::min(found.size(), answers.size()); ++i) *answers[i] = found[i];
}

}  // namespace weft::watch
