// A rank under Weft's mpiexec. One knock at the node agent's door brings its identity and the node's
// shared memory; after that the two speak PMI-1.
#include <fcntl.h>

#include <climits>
#include <cstdio>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/door.hpp"
#include "bootstrap/job_variables.hpp"
#include "bootstrap/launchers.hpp"
#include "bootstrap/pmi_client.hpp"
#include "os/cpus.hpp"

namespace weft {
namespace {

constexpr std::size_t longest_abort_message = 64 * KiB;

class WeftRank final : public Bootstrap {
 public:
  WeftRank(pmi::Client agent, const pmi::Line& welcome) : agent_(std::move(agent)) {
    identity_.size = welcome.number("size", 1, INT_MAX);
    identity_.self = {static_cast<JobId>(welcome.number("job", INT_MIN, INT_MAX)),
                      welcome.number("rank", 0, identity_.size - 1)};
    identity_.app_number = welcome.number("appnum", 0, INT_MAX);
    identity_.host = host_name();
    identity_.node_cores = welcome.number("cores", 1, INT_MAX);
    const auto placement = Placement::parse(identity_.size, welcome.field("placement"));
    if (!placement) fail(ErrorClass::other, "mpiexec did not say where the ranks run");
    identity_.placement = *placement;
    agent_.use_table("weft", 16 * KiB);
  }

  const Identity& identity() const override { return identity_; }
  os::Descriptor node_memory() override {
    if (!memory_)
      fail(ErrorClass::other, "this node's shared memory did not arrive; is `ulimit -n` too low?");
    return std::move(memory_);
  }
  int status_file() const override { return memory_.get(); }

  void publish(std::string_view key, std::string_view value) override {
    agent_.publish(identity_.self.rank, key, value);
  }
  void fence() override { agent_.fence(); }
  std::optional<std::string> look_up(int rank, std::string_view key) override {
    return agent_.look_up(rank, key);
  }
  std::string secret() override { return secret_; }

  // The agent reads all that a rank wrote before it judges the exit, so this needs no answer.
  void finalize() override { agent_.tell("cmd=goodbye"); }

  void abort(int exit_status, std::string_view message) override {
    std::fflush(nullptr);
    if (!agent_.abort_and_wait(exit_status, message.substr(0, longest_abort_message))) say(message);
    ::_exit(abort_status(exit_status));
  }

 private:
  pmi::Client agent_;
  os::Descriptor memory_ = agent_.take_enclosed();
  Identity identity_;
  std::string secret_{environment_text(job_variable::secret)};
};

os::Descriptor reach_agent() {
  const std::string_view name = environment_text(job_variable::door);
  if (os::Descriptor door = os::connect_local(name)) return door;
  const int inherited = environment_number(job_variable::door_descriptor);
  if (!os::is_connected_to_local(inherited, name))
    fail(
        ErrorClass::other,
        "cannot reach the mpiexec that started this process: it has ended, or a wrapper moved the process to "
        "another host or network namespace. To run on its own, unset {}",
        job_variable::door);
  return os::Descriptor(::fcntl(inherited, F_DUPFD_CLOEXEC, 0));
}

}  // namespace

std::unique_ptr<Bootstrap> join_weft_launcher() {
  const std::string fields =
      fmt::format("rank={} cpu={}", environment_number(job_variable::rank), ::sched_getcpu());
  pmi::Client agent(knock(reach_agent().get(), environment_text(job_variable::secret), fields));
  const pmi::Line welcome = agent.await("welcome");
  if (welcome.field("taken") == "1") return nullptr;
  if (const int cpu = welcome.number("cpu", -1, INT_MAX); cpu >= 0) os::move_to_cpu(cpu);
  return std::make_unique<WeftRank>(std::move(agent), welcome);
}

}  // namespace weft
