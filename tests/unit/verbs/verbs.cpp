// The verbs transport over the strict double. tests/tools/test_verbs.py injects faults.
#include "transport/verbs/verbs.hpp"

#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <cstring>

#include "os/mapping.hpp"
#include "transport/verbs/address.hpp"
#include "transport/verbs/budget.hpp"
#include "transport/verbs/registrations.hpp"
#include "unit/transport/conformance.hpp"
#include "unit/verbs/double.hpp"

namespace weft::rig {
namespace {

using verbs::find_paths;
using verbs::Gid;

INSTANTIATE_TEST_SUITE_P(
    Verbs, Conformance,
    testing::Values(Subject{open_on_double},
                    Subject{open_on_double, {"WEFT_VERBS_SRQ=0", "WEFT_DEVICES=double0:2"}},
                    Subject{open_on_double, {"WEFT_VERBS_SRQ_SIZE=32", "WEFT_VERBS_CACHE=0"}}));

class VerbsPair : public testing::Test {
 protected:
  static constexpr Size size = MiB;

  static std::byte* map(void* at = nullptr, int flags = MAP_PRIVATE) {
    return static_cast<std::byte*>(
        mmap(at, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0));
  }
  // The same as before only if the registration was kept.
  auto key_of(std::byte* memory) {
    const RemoteKey key = b.transport->expose({memory, size}).value_or(RemoteKey{});
    b.transport->withdraw(key);
    return key.words;
  }
  bool read(const std::byte* memory, const RemoteKey& key) {
    Transfer transfer;
    transfer.memory.resize(size);
    EXPECT_TRUE(a.link(b).read(transfer.memory, reinterpret_cast<std::uint64_t>(memory), key, transfer));
    EXPECT_TRUE(job.run_until([&] { return transfer.reports > 0; }));
    return transfer.succeeded && std::memcmp(transfer.memory.data(), memory, size) == 0;
  }

  Job job{Subject{open_on_double}, 2};
  Member& a = job[0];
  Member& b = job[1];
};

TEST_F(VerbsPair, ABadKeyFailsOneTransferAndLeavesTheLinkUsable) {
  std::vector<std::byte> memory = pattern(1, 3 * size);
  const RemoteKey key = b.transport->expose({memory.data(), size}).value_or(RemoteKey{});
  for (int round = 0; round < 6; ++round) {
    ASSERT_TRUE(job.retry_send([&] { return a.send(b, 100); }));
    EXPECT_FALSE(read(memory.data() + 2 * size, key));
    ASSERT_TRUE(job.deliver(b, a));
    ASSERT_TRUE(job.deliver(a, b));
  }
  EXPECT_TRUE(read(memory.data(), key));
}

// The shares follow measured speeds, and those of the double's rails follow the load of the machine. So any
// one read may be lopsided.
TEST_F(VerbsPair, LargeReadsAreStripedOverBothRails) {
  std::vector<std::byte> memory = pattern(1, size);
  ASSERT_TRUE(job.deliver(a, b, 0));
  std::map<std::string, Size> carried;
  int even_reads = 0;
  for (int reads = 0; reads < 1000 && even_reads < 8; ++reads) {
    const RemoteKey key = b.transport->expose(memory).value_or(RemoteKey{});
    ASSERT_TRUE(read(memory.data(), key));
    b.transport->withdraw(key);
    int busy_rails = 0;
    for (const Traffic& rail : a.transport->traffic())
      busy_rails += rail.bytes - std::exchange(carried[rail.rail], rail.bytes) > size / 4;
    even_reads += busy_rails == 2;
  }
  EXPECT_EQ(even_reads, 8);
}

TEST_F(VerbsPair, MemoryThatMayOnlyBeReadCanBeExposed) {
  std::byte* memory = map();
  std::memset(memory, 7, size);
  mprotect(memory, size, PROT_READ);
  EXPECT_TRUE(read(memory, b.transport->expose({memory, size}).value_or(RemoteKey{})));
}

TEST_F(VerbsPair, ARegistrationIsKeptUntilItsPagesChange) {
  if (!UnmapWatch::start()) GTEST_SKIP() << "no userfaultfd here";
  const std::map<std::string, std::function<void(std::byte*)>> changes{
      {"munmap without libc", [](std::byte* at) { syscall(SYS_munmap, at, size), map(at); }},
      {"mmap over it", [](std::byte* at) { map(at); }},
      {"one page discarded", [](std::byte* at) { madvise(at + size / 2, 1, MADV_DONTNEED); }},
      {"mremap",
       [](std::byte* at) { mremap(at, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, map()), map(at); }},
      {"shmat over it",
       [](std::byte* at) {
         const int segment = shmget(IPC_PRIVATE, size, 0600);
         shmat(segment, at, SHM_REMAP);
         shmctl(segment, IPC_RMID, nullptr);
       }},
  };
  for (const auto& [name, change] : changes) {
    std::byte* memory = map();
    const auto before = key_of(memory);
    EXPECT_EQ(key_of(memory), before) << name;
    change(memory);
    EXPECT_NE(key_of(memory), before) << name;
  }
}

TEST_F(VerbsPair, AMappingThatHoldsACachedBufferCanGrow) {
  auto* whole = static_cast<std::byte*>(
      mmap(nullptr, 3 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const auto before = key_of(whole + size);
  if (key_of(whole + size) != before) GTEST_SKIP() << "no userfaultfd here";
  void* grown = mremap(whole, 3 * size, 64 * size, MREMAP_MAYMOVE);
  ASSERT_NE(grown, MAP_FAILED);
  std::byte* buffer = static_cast<std::byte*>(grown) + size;
  std::memset(buffer, 9, size);
  EXPECT_TRUE(read(buffer, b.transport->expose({buffer, size}).value_or(RemoteKey{})));
}

TEST_F(VerbsPair, SharedMemoryIsNeverCached) {
  std::byte* memory = map(nullptr, MAP_SHARED);
  EXPECT_NE(key_of(memory), key_of(memory));
}

TEST(VerbsRegistrations, OnlyRailsThatLeadToAPeerAreRegistered) {
  Job job(Subject{open_on_double}, 4);
  std::vector<std::byte> memory(MiB);
  // Rank 3 has chosen the same port as rank 0, and rank 1 the other.
  for (const auto& [peer, rails] : {std::pair(3, 1), std::pair(1, 2)}) {
    ASSERT_TRUE(job.deliver(job[0], job[peer]));
    const RemoteKey key = job[0].transport->expose(memory).value_or(RemoteKey{});
    EXPECT_EQ(verbs::key_for_rail(key, 0).has_value() + verbs::key_for_rail(key, 1).has_value(), rails);
    job[0].transport->withdraw(key);
  }
}

TEST(VerbsRegistrations, WithoutACacheLongerMessagesAreCopied) {
  Job job(Subject{open_on_double, {"WEFT_VERBS_CACHE=0"}}, 2);
  EXPECT_EQ(job[0].link(job[1]).limits.direct, MiB);
}

verbs::PortAddress roce_port(const char* address) {
  const Gid link_local{os::IpAddress::parse("fe80::1").value_or(os::IpAddress{}), Gid::Kind::roce_v1};
  return {.gids = {link_local,
                   {os::IpAddress::parse(address).value_or(os::IpAddress{}), Gid::Kind::roce_v2, 3, 120}}};
}

TEST(VerbsPaths, PortsArePairedBySubnetAndBothEndsAgree) {
  const verbs::VerbsAddress one{
      .ports = {roce_port("10.0.1.1"), roce_port("10.0.2.1"), roce_port("10.0.3.1")}};
  const verbs::VerbsAddress other = verbs::VerbsAddress::decode(
      verbs::VerbsAddress{.ports = {roce_port("10.0.3.2"), roce_port("10.0.1.2")}}.encode());
  const auto there = find_paths(one, other, true), back = find_paths(other, one, false);
  ASSERT_EQ(there.size(), 2U);
  ASSERT_EQ(back.size(), 2U);
  for (std::size_t i = 0; i < 2; ++i) {
    EXPECT_TRUE(there[i].local_gid.value.shares_prefix(there[i].remote_gid.value, 120));
    EXPECT_EQ(there[i].local_gid.index, 3);
    EXPECT_EQ(std::pair(there[i].local_port, there[i].remote_port),
              std::pair(back[i].remote_port, back[i].local_port));
  }
}

TEST(VerbsPaths, InfiniBandAndRoceDoNotMeet) {
  EXPECT_TRUE(
      find_paths({.ports = {roce_port("10.0.1.1")}}, {.ports = {verbs::PortAddress{.gids = {Gid{}}}}}, true)
          .empty());
}

TEST(VerbsPaths, AnAddressThatIsCutShortIsRefused) {
  const std::string whole = verbs::VerbsAddress{"host", "tcp", 64, {roce_port("10.0.1.1")}}.encode();
  for (std::size_t size = 0; size < whole.size(); ++size)
    EXPECT_THROW(verbs::VerbsAddress::decode(whole.substr(0, size)), Error);
}

TEST(VerbsBudget, StaysWithinTheLimit) {
  for (Size limit = 16 * os::page_size(); limit < GiB; limit = limit * 3 / 2)
    for (const Size rails : {1, 2})
      EXPECT_LT(verbs::Budget::within(limit, rails, 1024).bytes() * rails, limit);
}

}  // namespace
}  // namespace weft::rig
