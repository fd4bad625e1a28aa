#include "unit/ordering/thread_job.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <thread>

#include "base/error.hpp"

namespace weft::ordering {
namespace {

class ThreadBootstrap final : public Bootstrap {
 public:
  // With one core for all, a rank that waits yields at once.
  ThreadBootstrap(int rank, int ranks, int file) : file_(file) {
    identity_ = {.self = {JobId{7}, rank}, .size = ranks, .placement = Placement(ranks, {{0, 1, ranks}})};
  }

  os::Descriptor node_memory() override { return os::Descriptor(::dup(file_)); }
  void publish(std::string_view, std::string_view) override {}
  void fence() override {}
  std::optional<std::string> look_up(int, std::string_view) override { return std::nullopt; }
  std::string secret() override { return {}; }
  void finalize() override {}
  void abort(int, std::string_view message) override {
    say(message);
    std::abort();
  }

 private:
  int file_;
};

}  // namespace

void run_job(int ranks, const std::string& tuning, const std::function<void(Process&)>& program) {
  const std::string all_tuning = "WEFT_NODE_TUNING=ranks_per_core=1," + tuning;
  // The sanitizer cannot see the kernel's copies.
  const char* environment[] = {"WEFT_NODE_POLICY=generic", all_tuning.c_str(),  "WEFT_SHM_CMA=0",
                               "WEFT_PROGRESS_THREAD=0",   "WEFT_RMA_THREAD=0", nullptr};
  const Settings settings = Settings::read(environment);
  const os::Descriptor file(::memfd_create("weft-test", MFD_CLOEXEC));
  std::vector<std::jthread> threads;
  for (int rank = 0; rank < ranks; ++rank)
    threads.emplace_back([&, rank] {
      os::SystemScheduler scheduler;
      Process process(settings, std::make_unique<ThreadBootstrap>(rank, ranks, file.get()), scheduler);
      process.progress().enter("MPI_Init", nullptr);
      process.wait_for_start();
      program(process);
      process.finalize();
      process.progress().leave();
    });
}

}  // namespace weft::ordering
