#include "sim/network/transport.hpp"
#include "unit/transport/conformance.hpp"

namespace weft::rig {
namespace {

// The rig's ranks live in real time, and nothing wakes them.
class RealTimeCluster final : public sim::Host {
 public:
  RealTimeCluster(int ranks, const sim::Faults& faults)
      : fabric(*this, Placement(ranks, {{0, ranks, 1}}), {}, faults, rng_) {}
  os::Nanoseconds now() override { return clock_.now(); }

 private:
  os::SystemScheduler clock_;
  sim::Random rng_{1};

 public:
  sim::Fabric fabric;
};

class PollingTransport final : public sim::SimTransport {
 public:
  using SimTransport::SimTransport;
  bool prepare_to_sleep(Wakeup& wakeup) override {
    wakeup.limit = os::millisecond;
    return SimTransport::prepare_to_sleep(wakeup);
  }
};

Subject sim_subject(const sim::Faults& faults) {
  return {.open = [faults](Member& member) {
    std::shared_ptr<void>& cluster = member.job.fixture;
    if (!cluster) cluster = std::make_shared<RealTimeCluster>(member.identity().size, faults);
    return std::make_unique<PollingTransport>(static_cast<RealTimeCluster*>(cluster.get())->fabric,
                                              member.id());
  }};
}

INSTANTIATE_TEST_SUITE_P(Sim, Conformance,
                         testing::Values(sim_subject({}),
                                         sim_subject({.jitter = true, .reorder = true, .ids = true})));

}  // namespace
}  // namespace weft::rig
