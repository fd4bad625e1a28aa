#include "sim/profile.hpp"

#include <unistd.h>

#include <csignal>

#include "watch/profile/profiler.hpp"

namespace weft::sim {
namespace {

volatile std::sig_atomic_t caught_stop_signal = 0;
void (*end_stopped_job)() = nullptr;
pid_t simulator_pid = 0;

void on_stop_signal(int signal) {
  std::signal(signal, SIG_DFL);
  if (::getpid() != simulator_pid) return static_cast<void>(std::raise(signal));  // a rank's forked child
  caught_stop_signal = signal;
  std::signal(SIGALRM, [](int) { end_stopped_job(); });
  ::alarm(1);
}

}  // namespace

void report_profile(const Settings& settings, std::span<const Rank> ranks, os::Nanoseconds now) {
  if (settings.profile.empty() && settings.trace.empty()) return;
  std::signal(SIGALRM, SIG_IGN);
  auto next = ranks.begin();
  watch::run_profile_report(settings, [&]() -> std::string {
    for (; next != ranks.end(); ++next) {
      watch::RankRecord* record = next->process ? &next->process->profiler()->record() : nullptr;
      if (!record || record->layout == 0) continue;
      if (!record->has_ended) record->end = std::max(now, record->since);
      ++next;
      return record->pack();
    }
    return {};
  });
}

void catch_stop_signals(const Settings& settings, void (*end_job)()) {
  if (settings.profile.empty() && settings.trace.empty()) return;
  end_stopped_job = end_job;
  simulator_pid = ::getpid();
  for (const int signal : {SIGTERM, SIGINT}) std::signal(signal, on_stop_signal);
}

int stop_signal() { return caught_stop_signal; }

}  // namespace weft::sim
