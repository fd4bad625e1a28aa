// In a job that tolerates faults, passes the deaths that the launcher reports to the Messenger.
#pragma once

#include "p2p/endpoint.hpp"

namespace weft {

class DeathWatch final : public Polled {
 public:
  DeathWatch(Endpoint& endpoint, Bootstrap& bootstrap)
      : endpoint_(endpoint), bootstrap_(bootstrap), log_(*bootstrap.watch_deaths()) {
    endpoint.progress.add_transport(*this);
  }

  bool is_job_over() const { return log_.is_job_over; }

 private:
  // A death is passed on one poll after it was seen, so that the transports have found what came before it.
  bool poll(Sink&) override {
    if (endpoint_.messenger.suspects_since() != 0) [[unlikely]]
      check_suspects();
    if (passed_on_ == log_.count.load(std::memory_order_acquire)) [[likely]]
      return false;
    while (passed_on_ < seen_)
      endpoint_.messenger.on_death({endpoint_.identity.self.job, log_.rank_at(passed_on_++)});
    seen_ = log_.count;
    return true;
  }

  bool prepare_to_sleep(Wakeup& wakeup) override {
    if (const int signal = bootstrap_.death_signal(); signal >= 0) wakeup.descriptors.push_back(signal);
    return passed_on_ == log_.count;
  }

  // Two living ranks that cannot reach each other would each have to go on without the other.
  void check_suspects() const {
    const double timeout = endpoint_.settings.node_timeout;
    const os::Nanoseconds waited = endpoint_.scheduler.now() - endpoint_.messenger.suspects_since();
    if (timeout == 0 || static_cast<double>(waited) < (timeout + 10) * os::second) return;
    for (const auto& [key, peer] : endpoint_.peers.known())
      if (peer->link_failure) bootstrap_.abort(1, peer->link_failure->message());
  }

  Endpoint& endpoint_;
  Bootstrap& bootstrap_;
  DeathLog& log_;
  int seen_ = 0, passed_on_ = 0;
};

}  // namespace weft
