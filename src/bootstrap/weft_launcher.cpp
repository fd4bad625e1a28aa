// A rank under Weft's mpiexec. It connects to its node's agent, whose one reply holds the rank's identity and
// the node's shared memory. After that the two speak PMI-1.
#include <fcntl.h>

#include <climits>
#include <cstdio>

#include "base/error.hpp"
#include "bootstrap/job_variables.hpp"
#include "bootstrap/launchers.hpp"
#include "bootstrap/node_listener.hpp"
#include "bootstrap/pmi_client.hpp"
#include "os/cpus.hpp"
#include "os/mapping.hpp"

namespace weft {
namespace {

constexpr std::size_t longest_abort_message = 64 * KiB;

class WeftRank final : public Bootstrap {
 public:
  WeftRank(pmi::Client agent, const pmi::Line& reply) : agent_(std::move(agent)) {
    memory_ = agent_.take_enclosed();
    identity_.size = reply.number("size", 1, INT_MAX);
    identity_.self = {static_cast<JobId>(reply.number("job", INT_MIN, INT_MAX)),
                      reply.number("rank", 0, identity_.size - 1)};
    identity_.app_number = reply.number("appnum", 0, INT_MAX);
    identity_.host = host_name();
    identity_.node_cores = reply.number("cores", 1, INT_MAX);
    identity_.universe_size = reply.number("universe", 0, INT_MAX);
    identity_.tolerates_faults = reply.field("tolerant") == "1";
    const auto placement = Placement::parse(identity_.size, reply.field("placement"));
    if (!placement) fail(ErrorClass::other, "mpiexec did not say where the ranks run");
    identity_.placement = *placement;
    agent_.use_key_value_store("weft", 16 * KiB);
  }

  os::Descriptor node_memory() override {
    if (!memory_)
      fail(ErrorClass::other, "this node's shared memory did not arrive; is `ulimit -n` too low?");
    return std::move(memory_);
  }

  void publish(std::string_view key, std::string_view value) override {
    agent_.publish(identity_.self.rank, key, value);
  }
  void fence() override { agent_.fence(); }
  std::optional<std::string> look_up(int rank, std::string_view key) override {
    return agent_.look_up(rank, key);
  }
  std::string secret() override { return secret_; }

  // No reply is needed, since the agent reads all that a rank has sent before it looks at its exit status.
  void finalize() override { agent_.send("cmd=finalize_no_ack"); }

  void abort(int exit_status, std::string_view message) override {
    std::fflush(nullptr);
    if (!agent_.abort_and_wait(exit_status, message.substr(0, longest_abort_message))) say(message);
    ::_exit(abort_status(exit_status));
  }

  DeathLog* watch_deaths() override {
    agent_.call("cmd=watch_deaths", "deaths");
    log_ = os::Mapping(agent_.take_enclosed().get(), 0, DeathLog::size_for(identity_.size));
    return reinterpret_cast<DeathLog*>(log_.data());
  }
  int death_signal() override { return agent_.drain(); }
  void announce_job_over() override { agent_.send("cmd=job_over"); }
  void limit_abort(const std::vector<int>& ranks) override {
    for (const int rank : ranks) agent_.send(fmt::format("cmd=limit_abort rank={}", rank));
  }

 private:
  os::Mapping log_;
  pmi::Client agent_;
  std::string secret_{environment_text(job_variable::secret)};
};

os::Descriptor connect_to_agent() {
  const std::string_view name = environment_text(job_variable::agent);
  if (os::Descriptor listener = os::connect_local(name)) return listener;
  const int inherited = environment_number(job_variable::agent_descriptor);
  if (!os::is_connected_to_local(inherited, name))
    fail(
        ErrorClass::other,
        "cannot reach the mpiexec that started this process: it has ended, or a wrapper moved the process to "
        "another host or network namespace. To run on its own, set WEFT_BOOTSTRAP=singleton");
  return os::Descriptor(::fcntl(inherited, F_DUPFD_CLOEXEC, 0));
}

}  // namespace

std::unique_ptr<Bootstrap> join_weft_launcher() {
  const std::string fields =
      fmt::format("rank={} cpu={}", environment_number(job_variable::rank), ::sched_getcpu());
  pmi::Client agent(
      connect_to_listener(connect_to_agent().get(), environment_text(job_variable::secret), fields));
  const pmi::Line reply = agent.receive("accepted");
  if (reply.field("rank_in_use") == "1") return nullptr;
  if (const int cpu = reply.number("cpu", -1, INT_MAX); cpu >= 0) os::move_to_cpu(cpu);
  return std::make_unique<WeftRank>(std::move(agent), reply);
}

}  // namespace weft
