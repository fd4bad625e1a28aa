#include "watch/status/call_sites.hpp"

#include <fcntl.h>
#include <unwind.h>

#include <array>

#include "base/error.hpp"
#include "os/descriptor.hpp"

// Null unless the process runs CPython.
extern "C" [[gnu::weak, gnu::visibility("default")]] const char* Py_GetVersion();
extern "C" [[gnu::weak, gnu::visibility("default")]] void* PyGILState_GetThisThreadState();

namespace weft::watch {

PythonThread PythonThread::current() {
  if (!Py_GetVersion || !PyGILState_GetThisThreadState) return {};
  static const int minor_version = std::atoi(Py_GetVersion() + 2);  // of "3.12.1 (main, ...)"
  return {minor_version, reinterpret_cast<std::uintptr_t>(PyGILState_GetThisThreadState())};
}

std::string PythonThread::line() const {
  return minor_version == 0 ? "" : fmt::format("\n%{} {}", minor_version, state);
}

std::string call_stack(const Modules& modules, const void* site) {
  struct Frames {
    std::array<const void*, 48> addresses;
    std::size_t count = 0;
  } frames{{skip_bindings(modules, site)}};
  const auto visit = [](_Unwind_Context* frame, void* data) {
    Frames& found = *static_cast<Frames*>(data);
    const auto* here = reinterpret_cast<const void*>(_Unwind_GetIP(frame));
    if (found.count > 0 || here == found.addresses[0]) found.addresses[found.count++] = here;
    return found.count < found.addresses.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  const Module* previous = module_at(modules, frames.addresses[0]);
  if (!previous) return {};
  _Unwind_Backtrace(visit, &frames);
  std::string stack = site_of(modules, frames.addresses[0]);
  for (std::size_t i = 1; i < frames.count; ++i) {
    const Module* module = module_at(modules, frames.addresses[i]);
    if (!module) break;
    const std::size_t omitted = std::exchange(previous, module) == module ? module->path.size() : 0;
    stack += '\n' + site_of(modules, frames.addresses[i]).substr(omitted);
  }
  return stack + PythonThread::current().line();
}

// A process may always open its own memory, so this works also where Yama forbids attaching to it.
void read_python_frames(std::string& stack, const std::string& weft_tool) {
  if (stack.find("\n%") == std::string::npos || stack.ends_with(" 0")) return;
  const os::Descriptor memory(::open("/proc/self/mem", O_RDONLY | O_CLOEXEC));
  const std::string frames = run_tool({weft_tool.c_str(), "python-frames"}, stack, memory.get());
  stack = frames.empty() ? stack.substr(0, stack.find("\n%")) : frames;
}

}  // namespace weft::watch
