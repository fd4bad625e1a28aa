#include "transport/shm/shm.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <set>

#include "unit/transport/conformance.hpp"

namespace weft::rig {
namespace {

struct ShmRank {
  NodePolicy policy;
  std::unique_ptr<NodeMemory> memory;
};

Subject shm_subject(int ranks_per_core, std::vector<const char*> environment = {}) {
  const auto open = [ranks_per_core](Member& member) {
    std::shared_ptr<void>& file = member.job.fixture;
    if (!file) file = std::make_shared<os::Descriptor>(::memfd_create("weft-test", MFD_CLOEXEC));
    const auto node =
        std::make_shared<ShmRank>(ShmRank{NodePolicy::choose(member.settings(), ranks_per_core), {}});
    node->memory = open_node_memory(member.identity(), node->policy, member.scheduler(),
                                    os::Descriptor(::dup(static_cast<os::Descriptor*>(file.get())->get())));
    member.fixture = node;
    return open_shm(*node->memory, member.settings());
  };
  return {.open = open, .environment = std::move(environment), .notices_death = false};
}

INSTANTIATE_TEST_SUITE_P(Shm, Conformance,
                         testing::Values(shm_subject(1, {"WEFT_NODE_POLICY=zen4",
                                                         "WEFT_NODE_TUNING=far_latency=0"}),
                                         shm_subject(1, {"WEFT_NODE_POLICY=zen5"}), shm_subject(4)));

TEST(ShmRing, MessagesThatAreTakenAtOnceTouchLittleMemory) {
  Job job(shm_subject(1), 2);
  const auto bytes_in_use = [&] {
    struct stat facts {};
    ::fstat(static_cast<os::Descriptor*>(job.fixture.get())->get(), &facts);
    return facts.st_blocks * 512;
  };
  ASSERT_TRUE(job.deliver(job[0], job[1], 8 * KiB));
  const Size before = bytes_in_use();
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(job.deliver(job[0], job[1], 8 * KiB));
  EXPECT_LE(bytes_in_use() - before, 64 * KiB);
}

class ShmBounceBuffers : public testing::Test {
 protected:
  static constexpr Size size = 4 * KiB;

  ShmBounceBuffers() {
    for (Member* member : {&a, &b}) member->offers_receive_buffer = false;
    b.keeps_payloads = true;
  }

  Job job{shm_subject(1), 2};
  Member& a = job[0];
  Member& b = job[1];
};

TEST_F(ShmBounceBuffers, NoneIsSpentOnTrafficThatGoesOneWay) {
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(job.deliver(a, b, size));
  EXPECT_TRUE(b.kept.empty());
}

TEST_F(ShmBounceBuffers, OneCarriesEveryMessageOfAPingPong) {
  std::set<const std::byte*> places;
  for (int i = 0; i < 100; ++i) {
    ASSERT_TRUE(job.deliver(a, b, size));
    if (i >= 50) {
      ASSERT_EQ(b.kept.size(), 1U);
      places.insert(b.kept[0].payload.data());
    }
    b.give_back_payloads();
    ASSERT_TRUE(job.deliver(b, a, size));
  }
  EXPECT_EQ(places.size(), 1U);
}

TEST_F(ShmBounceBuffers, TrafficGoesOnWhileAllAreKept) {
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(job.deliver(a, b, size) && job.deliver(b, a, size));
  EXPECT_GT(b.kept.size(), 1U);
  EXPECT_LT(b.kept.size(), 50U);
  b.give_back_payloads();
}

}  // namespace
}  // namespace weft::rig
