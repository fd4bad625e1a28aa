#include "transport/sim/port.hpp"
#include "unit/transport/conformance.hpp"

namespace weft::rig {
namespace {

// The rig's ranks live in real time, and nothing wakes them.
class RealTimeCluster final : public sim::Host {
 public:
  RealTimeCluster(int ranks, const sim::Faults& faults)
      : fabric(*this, Placement(ranks, {{0, ranks, 1}}), {}, faults, dice_) {}
  os::Nanoseconds now() override { return clock_.now(); }

 private:
  os::SystemScheduler clock_;
  sim::Dice dice_{1};

 public:
  sim::Fabric fabric;
};

class NappingPort final : public sim::Port {
 public:
  using Port::Port;
  bool prepare_to_sleep(Wakeup& wakeup) override {
    wakeup.limit = os::millisecond;
    return Port::prepare_to_sleep(wakeup);
  }
};

Subject sim_subject(const sim::Faults& faults) {
  return {.open = [faults](Member& member) {
    std::shared_ptr<void>& cluster = member.job.fixture;
    if (!cluster) cluster = std::make_shared<RealTimeCluster>(member.identity().size, faults);
    return std::make_unique<NappingPort>(static_cast<RealTimeCluster*>(cluster.get())->fabric, member.id());
  }};
}

INSTANTIATE_TEST_SUITE_P(Sim, Conformance,
                         testing::Values(sim_subject({}),
                                         sim_subject({.jitter = true, .reorder = true, .ids = true})));

}  // namespace
}  // namespace weft::rig
