#include "sim/simulation.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "bootstrap/launchers.hpp"
#include "launcher/words.hpp"
#include "sim/network/transport.hpp"
#include "sim/profile.hpp"
#include "sim/stats.hpp"

namespace weft::sim {
namespace {

// Longer than the library takes to prove a deadlock, or to describe a stall that it cannot prove.
constexpr os::Nanoseconds longest_stall = 130 * os::second;
constexpr JobId simulated_job{1};

[[gnu::tls_model("initial-exec")]] thread_local Simulation* simulation = nullptr;

Simulation* stoppable = nullptr;  // for a signal, which any thread may take

class SimBootstrap final : public Bootstrap {
 public:
  explicit SimBootstrap(Identity identity) { identity_ = std::move(identity); }

  // Simulated ranks are addressed by their numbers, so nothing is published.
  void publish(std::string_view, std::string_view) override {}
  void fence() override {}
  std::optional<std::string> look_up(int, std::string_view) override { return std::nullopt; }
  std::string secret() override { return {}; }
  void finalize() override {}
  void abort(int exit_status, std::string_view message) override {
    if (!aborted_.empty()) simulation->abort_ranks(aborted_, abort_status(exit_status), message);
    if (simulation) simulation->end_job(abort_status(exit_status), message);
    say(message);
    ::_exit(abort_status(exit_status));
  }

  DeathLog* watch_deaths() override { return &simulation->deaths().log_of(identity_.node()); }
  void announce_job_over() override {
    simulation->deaths().announce(Deaths::job_over, simulation->rank().clock);
  }
  void limit_abort(const std::vector<int>& ranks) override { aborted_ = ranks; }

 private:
  std::vector<int> aborted_;
};

Plan with_chosen_faults(Plan plan, Random& rng) {
  Faults& faults = plan.faults;
  faults.jitter = plan.seed != 0;
  if (!plan.mixes_faults) return plan;
  for (bool* fault :
       {&faults.delay, &faults.reorder, &faults.full, &faults.pools, &faults.registration, &faults.ids})
    *fault |= rng.one_in(2);
  plan.kills |= rng.one_in(5);
  return plan;
}

Settings settings_for(const Plan& plan, Random& rng) {
  Settings settings = Settings::read(environ);
  if (plan.faults.pools)
    settings.unexpected_limit = std::min(settings.unexpected_limit, 256 + rng.below(4 * KiB));
  if (plan.is_unbuffered()) settings.unexpected_limit = 0;
  // The user's own values come later, and win.
  if (plan.node.sockets > 0)
    settings.node_tuning.insert(settings.node_tuning.begin(),
                                {fmt::format("coll_ranks_per_l3={}", plan.node.cores_per_l3),
                                 fmt::format("coll_l3s_per_socket={}", plan.node.l3s_per_socket)});
  return settings;
}

std::vector<Rank> make_ranks(const Plan& plan, Random& rng) {
  std::vector<Rank> ranks(plan.ranks);
  for (int number = 0; number < plan.ranks; ++number) {
    ranks[number].number = number;
    if (plan.faults.jitter) ranks[number].clock = rng.below(4 * plan.speeds.network_latency + plan.ranks);
  }
  return ranks;
}

// The program's variables, and also getopt's index, errno, and each C++ runtime's exception state.
std::vector<MutableBytes> variables_of_a_rank(const Program& program) {
  constexpr Size exception_state_size = 2 * sizeof(void*);
  std::vector<MutableBytes> ranges = program.variables();
  ranges.push_back(mutable_bytes_at(&optind, sizeof optind));
  ranges.push_back(mutable_bytes_at(&errno, sizeof errno));
  ranges.push_back(mutable_bytes_at(__cxxabiv1::__cxa_get_globals(), exception_state_size));
  if (void* other_runtime = ::dlsym(RTLD_DEFAULT, "__cxa_get_globals"))
    ranges.push_back(mutable_bytes_at(reinterpret_cast<void* (*)()>(other_runtime)(), exception_state_size));
  return ranges;
}

// The handler has a stack of its own, since the crash may be a rank's stack overflow.
void catch_crashes(void (*handler)(int, siginfo_t*, void*)) {
  constexpr Size stack_size = 256 * KiB;
  const stack_t stack{allocate_uncounted(stack_size), 0, stack_size};
  ::sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) ::sigaction(signal, &action, nullptr);
}

}  // namespace

Simulation::Simulation(const Plan& plan, const Program& program, bool& ended_by_kill)
    : rng_(plan.seed),
      plan_(with_chosen_faults(plan, rng_)),
      program_(program),
      ended_by_kill_(ended_by_kill),
      settings_(settings_for(plan_, rng_)),
      placement_(plan.ranks, {{0, plan.ranks, plan.ranks_per_node}}),
      ranks_(make_ranks(plan_, rng_)),
      fabric_(*this, placement_, plan_.speeds, plan_.faults, rng_),
      timeline_(ranks_, variables_of_a_rank(program), plan.stack_size, run_rank),
      deaths_(plan_, placement_, rng_) {
  if (plan_.node.sockets > 0) node_model_.emplace(plan_, timeline_, ranks_);
  if (plan_.trace_descriptor >= 0) trace_ = ::fdopen(plan_.trace_descriptor, "a");
}

Simulation* Simulation::current() {
  return simulation && simulation->timeline_.running() ? simulation : nullptr;
}

void Simulation::run() {
  simulation = this;
  ::pthread_atfork(nullptr, nullptr, [] { simulation = nullptr; });
  catch_crashes(on_crash);
  stoppable = this;
  catch_stop_signals(settings_, [] { stoppable->end_for_signal(); });
  run_ranks();
  fabric_.advance(PacketQueue::never - 1);
  if (!deaths_.dead().empty() && !plan_.tolerates_faults) announce_kill();
  if (std::ssize(deaths_.dead()) == plan_.ranks) end_job(abort_status_, "");
  if (deaths_.dead().empty()) audit();
  ended_by_kill_ = !deaths_.dead().empty() && !failed_late_;
  if (failed_late_)
    end_job(late_status_, fmt::format("{} exited with status {}", describe(*failed_late_), late_status_));
  std::fflush(nullptr);
  report_profile(settings_, ranks_, now_);
  if (plan_.prints_stats) say(describe_run(plan_, ranks_, fabric_));
  std::exit(0);
}

void Simulation::run_ranks() {
  while (!timeline_.is_over()) {
    const os::Nanoseconds next = timeline_.next_time();
    if (fabric_.next_event() <= next) {
      fabric_.advance(fabric_.next_event());
      continue;
    }
    if (plan_.tolerates_faults && deaths_.next_notice() <= next) {
      deaths_.deliver_notice(timeline_);
      continue;
    }
    if (stop_signal() != 0) end_for_signal();
    now_ = plan_.time_limit > 0 ? std::min(next, static_cast<os::Nanoseconds>(plan_.time_limit * os::second))
                                : next;
    if (next >= deaths_.next_notice()) announce_kill();
    if (plan_.time_limit > 0 && static_cast<double>(next) > plan_.time_limit * os::second)
      end_job(124, fmt::format("the job has not ended after {} simulated seconds (--time-limit)",
                               plan_.time_limit));
    if (next - timeline_.last_activity() > longest_stall)
      end_job(1,
              fmt::format(
                  "simulation stalled: all ranks that are left have waited in MPI for {} simulated seconds",
                  longest_stall / os::second));
    timeline_.run_next();
  }
}

void Simulation::run_rank() {
  api::running_state = simulation->rank().state = new api::State(start_process);
  simulation->exit_rank(simulation->program_.run());
}

std::unique_ptr<Process> Simulation::start_process() {
  if (!simulation)
    fail(ErrorClass::unsupported_operation, "in a simulation, only the main thread of a rank may call MPI");
  Simulation& self = *simulation;
  Rank& rank = self.rank();
  self.has_initialized_rank_ = true;
  self.check_all_initialized();
  // With node_cores 0 the rank counts as oversubscribed, and yields after each poll that finds nothing.
  const Identity identity{.self = {simulated_job, rank.number},
                          .size = self.plan_.ranks,
                          .host = Fabric::host_name(self.placement_.node_of(rank.number)),
                          .placement = self.placement_,
                          .node_cores = 0,
                          .tolerates_faults = self.plan_.tolerates_faults};
  auto process =
      std::make_unique<Process>(self.settings_, std::make_unique<SimBootstrap>(identity), self.timeline_,
                                std::make_unique<SimTransport>(self.fabric_, identity.self));
  rank.process = process.get();
  return process;
}

std::string Simulation::describe(const Rank& rank) const {
  return fmt::format("rank {} on {}", rank.number, Fabric::host_name(placement_.node_of(rank.number)));
}

void Simulation::exit_rank(int status) {
  Rank& exiting = rank();
  for (auto& handlers = exiting.libc.exit_handlers; !handlers.empty();) {
    const LibcState::ExitHandler handler = handlers.back();
    handlers.pop_back();
    handler.function(handler.argument);
  }
  status &= 255;
  if (exiting.state->is_running() && plan_.tolerates_faults)
    kill_rank(fmt::format("exited with status {} without calling MPI_Finalize", status));
  if (exiting.state->is_running())
    end_job(failure_status(status),
            fmt::format("{} exited with status {} without calling MPI_Finalize", describe(exiting), status));
  if (status != 0 && !exiting.process)
    end_job(status, fmt::format("{} exited with status {}", describe(exiting), status));
  if (status != 0 && !failed_late_) {
    failed_late_ = &exiting;
    late_status_ = status;
  }
  if (!exiting.process) exited_uninitialized_ = &exiting;
  check_all_initialized();
  if (!plan_.tolerates_faults && deaths_.next_victim() == exiting.number) kill_rank();
  timeline_.end_rank();
}

void Simulation::check_all_initialized() {
  if (exited_uninitialized_ && has_initialized_rank_)
    end_job(1, fmt::format("{} exited without calling MPI_Init, which other ranks have called",
                           describe(*exited_uninitialized_)));
}

void Simulation::note_death(const Rank& dead) {
  const ChargeScope nobody(nullptr);
  deaths_.announce(dead.number, rank().clock);
  fabric_.detach(dead.number, Fabric::Liveness::dead);
  checker_.on_death(dead.number);
}

void Simulation::kill_rank(std::string_view how) {
  if (plan_.tolerates_faults && plan_.seeds == 0) {
    std::fflush(nullptr);
    say(fmt::format("{} {}", describe(rank()), how));
  }
  note_death(rank());
  timeline_.end_rank();
}

void Simulation::abort_ranks(const std::vector<int>& ranks, int status, std::string_view message) {
  std::fflush(nullptr);
  say(message);
  abort_status_ = status;
  for (const int number : ranks) {
    Rank& aborted = ranks_[number];
    if (aborted.phase == Rank::Phase::gone) continue;
    note_death(aborted);
    if (&aborted != &rank()) timeline_.remove(aborted);
  }
  timeline_.end_rank();
}

void Simulation::announce_kill() {
  end_job(128 + SIGKILL,
          fmt::format("{}, {}, is dead", describe(ranks_[deaths_.dead().front()]), Fabric::cause_of_death));
}

void Simulation::end_for_signal() {
  end_job(128 + stop_signal(), signal_name(stop_signal()) + " ended the job");
}

void Simulation::end_job(int status, std::string_view message) {
  const ChargeScope nobody(nullptr);
  ended_by_kill_ = !plan_.tolerates_faults && message.find(Fabric::cause_of_death) != std::string_view::npos;
  std::fflush(nullptr);
  report_profile(settings_, ranks_, now_);
  if (!message.empty()) say(message);
  if (plan_.prints_stats) say(describe_run(plan_, ranks_, fabric_));
  if (plan_.is_unbuffered() && !ended_by_kill_ && plan_.seeds == 0)
    say(fmt::format("with seed {}, as with every fourth, no send is buffered", plan_.seed));
  ::_exit(status);
}

void Simulation::on_crash(int signal, siginfo_t* details, void*) {
  if (!current()) return static_cast<void>(std::raise(signal));
  const Rank& rank = simulation->rank();
  std::string words =
      fmt::format("{} died of {} ({})", simulation->describe(rank), signal_name(signal), ::strsignal(signal));
  if (rank.process)
    words += fmt::format("; its last MPI call was {}", rank.process->progress().trail().recent(0).name);
  if (signal == SIGSEGV && simulation->timeline_.fibers().is_guard(details->si_addr))
    words += ". Its stack is full; raise --stack";
  simulation->end_job(128 + signal, words);
}

void Simulation::check(FunctionRef<void()> checker) {
  const ChargeScope nobody(nullptr);
  try {
    checker();
  } catch (const Error& breach) {
    end_job(1, fmt::format("a checker has found a fault in Weft: {}", breach.message()));
  }
}

void Simulation::audit() {
  check([&] {
    const auto endpoint_of = [&](int rank) {
      return ranks_[rank].process ? &ranks_[rank].process->endpoint() : nullptr;
    };
    const std::string note = checker_.audit(plan_.ranks, endpoint_of);
    std::fflush(nullptr);
    if (!note.empty()) say(note);
  });
  for (const Rank& rank : ranks_)
    if (const SimTransport* port = fabric_.port_of(rank.number).transport; port && port->exposed_count() > 0)
      end_job(1, fmt::format(
                     "{} has finalized with {} pieces of memory still registered; was a window not freed?",
                     describe(rank), port->exposed_count()));
}

os::Nanoseconds Simulation::now() {
  if (!simulation)
    fail(ErrorClass::unsupported_operation, "in a simulation, only the main thread of a rank may call MPI");
  return rank().clock;
}

void Simulation::on_sent(Packet& message) {
  if (deaths_.is_due(message.from)) kill_rank();
  if (kind_of(message.header) != MessageKind::watch) timeline_.note_traffic();
  check([&] { checker_.on_sent(message, rank().process->endpoint()); });
  trace("send", message);
}

void Simulation::on_delivered(Packet& packet) {
  const bool is_message = packet.kind == Packet::Kind::message;
  if (!is_message || kind_of(packet.header) != MessageKind::watch) timeline_.note_traffic();
  if (plan_.tolerates_faults && deaths_.is_due(rank().number)) kill_rank();
  if (is_message) check([&] { checker_.on_delivered(packet); });
  trace(is_message ? "receive" : packet.kind == Packet::Kind::read ? "read" : "write", packet);
}

void Simulation::on_dropped(Packet& message) {
  check([&] { checker_.on_dropped(message); });
}

void Simulation::trace(const char* event, const Packet& packet) {
  if (trace_)
    std::fprintf(trace_, "%ld %s %d %d %ld\n", rank().clock, event, packet.from, packet.to, packet.size);
}

}  // namespace weft::sim
