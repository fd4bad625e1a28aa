// What Weft calls in place of the dynamic loader inside libmpi_abi.a; the program's own calls are not
// affected. A static glibc can load libraries, but they get a second libc, in which their threads do not
// work.
#include <dlfcn.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "bootstrap/job_variables.hpp"
#include "sim/plan.hpp"

namespace {

thread_local std::array<char, 256> load_error;

// `weft sim` preloads the simulator. A static program would ignore that, and run as a job of one.
[[gnu::constructor]] void refuse_simulation() {
  if (!std::getenv(weft::sim::plan_variable)) return;
  std::fputs("weft: a program that is linked statically cannot load the simulator\n", stderr);
  std::_Exit(1);
}

}  // namespace

extern "C" {

void* dlopen(const char* file, int) noexcept {
  std::snprintf(load_error.data(), load_error.size(), "a program that is linked statically cannot load %s",
                file ? file : "itself");
  return nullptr;
}

char* dlerror() noexcept { return load_error.data(); }

void* dlsym(void*, const char*) noexcept { return nullptr; }
int dlinfo(void*, int, void*) noexcept { return -1; }
int dlclose(void*) noexcept { return -1; }

// Weft asks this to find its tools, so the answer is the library beside the mpiexec that started the job.
int dladdr(const void*, Dl_info* info) noexcept {
  static const auto library = [] {
    std::array<char, PATH_MAX> first{};
    const char* list = std::getenv(weft::job_variable::libraries);
    if (!list) list = "a static program that runs without mpiexec";
    std::snprintf(first.data(), first.size(), "%.*s", static_cast<int>(std::strcspn(list, ":")), list);
    return first;
  }();
  *info = {.dli_fname = library.data()};
  return 1;
}

}  // extern "C"
