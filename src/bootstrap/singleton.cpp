// A program started without a launcher: a job of one.
#include <cstdio>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/launchers.hpp"
#include "os/cpus.hpp"

namespace weft {
namespace {

class Singleton final : public Bootstrap {
 public:
  Singleton() {
    identity_ = {.self = {random_job_id(), 0}, .host = host_name()};
    identity_.node_cores = os::usable_cores(os::CpuSet::allowed());
    int& universe = identity_.universe_size = identity_.node_cores;
    for (const char* allocated : {"NSLOTS", "LSB_DJOB_NUMPROC", "PBS_NP", "SLURM_NTASKS"})
      universe = static_cast<int>(parse_integer(environment_text(allocated)).value_or(universe));
    memory_ = create_node_memory();
  }

  void publish(std::string_view key, std::string_view value) override { values_[std::string(key)] = value; }
  void fence() override {}
  std::optional<std::string> look_up(int rank, std::string_view key) override {
    const auto found = values_.find(std::string(key));
    if (rank != 0 || found == values_.end()) return std::nullopt;
    return found->second;
  }
  std::string secret() override { return secret_; }

  void finalize() override {}
  void abort(int exit_status, std::string_view message) override {
    std::fflush(nullptr);
    say(message);
    ::_exit(abort_status(exit_status));
  }

 private:
  std::string secret_ = random_secret();
  std::map<std::string, std::string> values_;
};

}  // namespace

std::unique_ptr<Bootstrap> start_singleton() { return std::make_unique<Singleton>(); }

}  // namespace weft
