#include "weft/unwind.hpp"

#include <elf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <ucontext.h>

#include <future>
#include <memory>

#include "base/error.hpp"
#include "os/descriptor.hpp"
#include "weft/python_frames.hpp"

namespace weft::tool {
namespace {

constexpr std::size_t most_unwound_frames = 128;
constexpr os::Nanoseconds time_to_stop = 1 * os::second;

struct Registers {
  std::vector<Dwarf_Word> numbered;  // as DWARF numbers them; none on another processor
  Dwarf_Word pc = 0, sp = 0;
};

#if defined(__x86_64__)
Registers registers_of(const mcontext_t& context) {
  Registers found{{}, Dwarf_Word(context.gregs[REG_RIP]), Dwarf_Word(context.gregs[REG_RSP])};
  for (const int name : {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
                         REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP})
    found.numbered.push_back(context.gregs[name]);
  return found;
}
Registers registers_of(const user_regs_struct& r) {
  return {{r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13,
           r.r14, r.r15, r.rip},
          r.rip,
          r.rsp};
}
// Goes back to the call that has just been made.
void undo_call(Registers& registers, ProcessMemory memory) {
  registers.pc = registers.numbered.back() = memory.read(registers.sp).value_or(0) - 1;
  registers.numbered[7] += sizeof(Dwarf_Word);
}
#elif defined(__aarch64__)
template <class Context>
Registers registers_of(const Context& context) {
  Registers found{{std::begin(context.regs), std::end(context.regs)}, context.pc, context.sp};
  found.numbered.push_back(context.sp);
  return found;
}
void undo_call(Registers& registers, ProcessMemory) { registers.pc = registers.numbered[30] - 1; }
#else
template <class Context>
Registers registers_of(const Context&) {
  return {};
}
void undo_call(Registers&, ProcessMemory) {}
#endif

class Unwinder : NonMovable {
 public:
  Unwinder(pid_t pid, ProcessMemory memory) : pid_(pid), memory_(memory) {
    // Unwinding needs only .eh_frame, so no separate file of debug information is looked for.
    static const Dwfl_Callbacks files{
        dwfl_linux_proc_find_elf, [](Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*, const char*,
                                     GElf_Word, char**) { return -1; }};
    static const Dwfl_Thread_Callbacks threads{next_thread, nullptr, read_word, set_registers};
    session_.reset(dwfl_begin(&files));
    if (!session_ || dwfl_linux_proc_report(session_.get(), pid) != 0 ||
        dwfl_report_end(session_.get(), nullptr, nullptr) != 0 ||
        !dwfl_attach_state(session_.get(), nullptr, pid, &threads, this))
      session_.reset();
  }

  std::string unwind(Registers registers, const watch::PythonThread& python) {
    registers_ = std::move(registers);
    if (session_ && !registers_.numbered.empty())
      dwfl_getthread_frames(session_.get(), pid_, add_frame, this);
    std::string stack;
    for (const std::string& site : sites_) stack += (stack.empty() ? "" : "\n") + site;
    return stack.empty() ? "" : with_python_frames(stack + python.line(), memory_);
  }

 private:
  // To libdw, the process has one thread.
  static pid_t next_thread(Dwfl*, void* self, void** thread) {
    return std::exchange(*thread, self) == self ? 0 : static_cast<Unwinder*>(self)->pid_;
  }

  static bool read_word(Dwfl*, Dwarf_Addr address, Dwarf_Word* result, void* self) {
    const auto word = static_cast<Unwinder*>(self)->memory_.read(address);
    *result = word.value_or(0);
    return word.has_value();
  }

  static bool set_registers(Dwfl_Thread* thread, void* self) {
    const Registers& registers = static_cast<Unwinder*>(self)->registers_;
    dwfl_thread_state_register_pc(thread, registers.pc);
    return dwfl_thread_state_registers(thread, 0, static_cast<unsigned>(registers.numbered.size()),
                                       registers.numbered.data());
  }

  // A site is a return address, so the address of an interrupted instruction is moved one byte on.
  static int add_frame(Dwfl_Frame* frame, void* data) {
    auto& self = *static_cast<Unwinder*>(data);
    Dwarf_Addr pc = 0, bias = 0;
    bool is_interrupted = false;
    if (!dwfl_frame_pc(frame, &pc, &is_interrupted)) return DWARF_CB_ABORT;
    pc += is_interrupted;
    if (Dwfl_Module* module = dwfl_addrmodule(self.session_.get(), pc - 1);
        module && dwfl_module_getelf(module, &bias)) {
      const char* path =
          dwfl_module_info(module, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
      if (*path == '/') self.sites_.push_back(fmt::format("{}+{:#x}", path, pc - bias));  // not the vDSO
    }
    return ++self.frames_ < most_unwound_frames ? DWARF_CB_OK : DWARF_CB_ABORT;
  }

  const pid_t pid_;
  const ProcessMemory memory_;
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_{nullptr, dwfl_end};
  Registers registers_;
  std::vector<std::string> sites_;
  std::size_t frames_ = 0;
};

std::optional<std::string> trace_thread(pid_t pid, pid_t thread, const watch::PythonThread& python) {
  const os::Descriptor memory(
      ::open(fmt::format("/proc/{}/task/{}/mem", pid, thread).c_str(), O_RDONLY | O_CLOEXEC));
  if (!memory || ::ptrace(PTRACE_SEIZE, thread, nullptr, nullptr) != 0)
    return errno == EPERM || errno == EACCES ? std::nullopt : std::optional<std::string>("");
  Unwinder unwinder(pid, {memory.get()});
  ::ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
  int status = 0;
  const os::SystemScheduler clock;
  for (const os::Nanoseconds end = clock.now() + time_to_stop;
       ::waitpid(thread, &status, __WALL | WNOHANG) == 0; ::usleep(100))
    if (clock.now() > end) return "";
  if (!WIFSTOPPED(status)) return "";
  user_regs_struct registers{};
  iovec into{&registers, sizeof registers};
  std::string stack = ::ptrace(PTRACE_GETREGSET, thread, long{NT_PRSTATUS}, &into) == 0
                          ? unwinder.unwind(registers_of(registers), python)
                          : "";
  // The thread may have stopped for a signal first, which it must still get.
  ::ptrace(PTRACE_DETACH, thread, nullptr, long{status >> 16 == 0 ? WSTOPSIG(status) : 0});
  return stack;
}

}  // namespace

CrashedThread unwind_crash(pid_t pid, const watch::StatusPage& page) {
  const ProcessMemory memory{page.crash.memory_file};
  const auto context = memory.read<mcontext_t>(reinterpret_cast<std::uintptr_t>(page.crash.context) +
                                               offsetof(ucontext_t, uc_mcontext));
  if (!context) return {};
  Registers registers = registers_of(*context);
  const auto address = reinterpret_cast<std::uintptr_t>(page.crash.address);
  constexpr Dwarf_Word near_stack_pointer = 512;  // the most that a push on aarch64 goes below it
  const bool has_overflowed =
      address - registers.sp + near_stack_pointer < 2 * near_stack_pointer || !memory.read(registers.sp);
  if (address == registers.pc && !memory.read(address))
    undo_call(registers, memory);  // through a bad pointer
  return {Unwinder(pid, memory).unwind(std::move(registers), page.crash.python_thread), has_overflowed};
}

// A thread that has not stopped cannot be detached, but the kernel lets it go when its tracer thread ends.
std::optional<std::string> sample_stack(pid_t pid, pid_t thread, const watch::PythonThread& python) {
  return std::async(std::launch::async, trace_thread, pid, thread, python).get();
}

}  // namespace weft::tool
