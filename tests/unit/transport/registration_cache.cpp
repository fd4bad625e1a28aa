// The registration cache over an adapter that only counts.
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <random>
#include <thread>

#include "os/mapping.hpp"
#include "transport/registration/cache.hpp"

namespace weft {
namespace {

class CountingCache final : public RegistrationCache {
 public:
  CountingCache() : RegistrationCache(GiB) {}

  // Registrations are numbered from 1.
  std::uint64_t number_of(std::byte* start, Size size) {
    return acquire_region(bytes_at(start, size))->remote_key().words[0];
  }
  std::uint64_t made = 0;

 private:
  struct Numbered final : RegisteredRegion {
    RemoteKey remote_key() const override { return {{number}}; }
    std::uint64_t number = 0;
  };

  Ref<RegisteredRegion> make_region() override { return make_ref<Numbered>(); }
  int complete(RegisteredRegion& region) override {
    if (auto& number = static_cast<Numbered&>(region).number; number == 0) number = ++made;
    return 0;
  }
};

class Registering : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string why = UnmapWatch::why_unavailable(); !why.empty()) GTEST_SKIP() << why;
  }
  void TearDown() override { munmap(memory, size); }

  static std::byte* map(void* at, Size bytes) {
    return static_cast<std::byte*>(
        mmap(at, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0));
  }
  // NumPy does so with MADV_HUGEPAGE, which not every kernel has, to all but the first page of an array.
  static void split_off(std::byte* start, Size bytes) { ASSERT_EQ(madvise(start, bytes, MADV_DONTDUMP), 0); }

  const Size page = os::page_size(), size = 64 * page;
  std::byte* memory = map(nullptr, size);
  CountingCache cache;
};

TEST_F(Registering, ABufferInTwoMappingsIsRegisteredOnce) {
  static std::byte below_break[MiB];
  std::byte* aligned = below_break + 2 * page - reinterpret_cast<std::uintptr_t>(below_break) % page;
  for (std::byte* start : {memory, aligned}) {
    split_off(start + page, 8 * page);
    const std::uint64_t first = cache.number_of(start + 16, 8 * page);
    EXPECT_EQ(cache.number_of(start + 16, 8 * page), first);
    madvise(start + 5 * page, page, MADV_DONTNEED);
    EXPECT_NE(cache.number_of(start + 16, 8 * page), first);
  }
}

// The kernel does not report this change.
TEST_F(Registering, ASegmentThatIsAttachedOverTheSecondMappingIsNoticed) {
  split_off(memory + page, size - page);
  const std::uint64_t first = cache.number_of(memory, size);
  const int segment = shmget(IPC_PRIVATE, size - page, 0600);
  ASSERT_EQ(shmat(segment, memory + page, SHM_REMAP), memory + page);
  shmctl(segment, IPC_RMID, nullptr);
  EXPECT_EQ(cache.number_of(memory, size), first + 1);
  EXPECT_EQ(cache.number_of(memory, size), first + 2);
}

TEST_F(Registering, NoRegistrationIsOlderThanItsPages) {
  std::mt19937 random(1);
  std::vector<std::uint64_t> made_before_change(64);
  int hits = 0;
  for (int step = 0; step < 1500; ++step) {
    const auto first = static_cast<Size>(random() % 56), pages = static_cast<Size>(1 + random() % 8);
    std::byte* start = memory + first * page;
    const auto action = random() % 12;
    if (action == 0) map(start, pages * page);
    if (action == 1) madvise(start, pages * page, MADV_DONTNEED);
    if (action <= 1) std::fill_n(made_before_change.begin() + first, pages, cache.made);
    if (action == 2) split_off(start, pages * page);
    if (action <= 2) continue;
    const std::uint64_t before = cache.made, number = cache.number_of(start, pages * page);
    hits += number <= before;
    for (Size i = first; i < first + pages; ++i) ASSERT_GT(number, made_before_change[i]) << "step " << step;
  }
  EXPECT_GT(hits, 100);
}

// Makes userfaultfd fail in the calling thread.
bool refuse_userfaultfd(std::uint32_t error) {
  sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(steps), steps};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

TEST_F(Registering, WithoutUserfaultfdTheCacheSaysThatItIsOff) {
  EXPECT_EQ(UnmapWatch::why_unavailable(), "");
  EXPECT_EQ(cache.least_direct(32 * KiB), 32 * KiB);
  const auto check = [&](std::uint32_t error, const char* reason) {
    ASSERT_TRUE(refuse_userfaultfd(error));
    EXPECT_PRED_FORMAT2(testing::IsSubstring, reason, UnmapWatch::why_unavailable());
    CountingCache off;
    EXPECT_EQ(off.least_direct(32 * KiB), MiB);
    EXPECT_NE(off.number_of(memory, size), off.number_of(memory, size));
  };
  std::thread(check, EPERM, "forbidden").join();
  std::thread(check, EINVAL, "Linux 5.13").join();
}

}  // namespace
}  // namespace weft
