#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "base/error.hpp"
#include "bootstrap/placement.hpp"
#include "launcher/allocation.hpp"
#include "launcher/binding.hpp"
#include "launcher/cipher.hpp"
#include "launcher/hosts.hpp"
#include "launcher/lines.hpp"
#include "launcher/options.hpp"
#include "launcher/outcome.hpp"
#include "launcher/peer_settings.hpp"
#include "launcher/rank_file.hpp"
#include "launcher/slot_pool.hpp"
#include "launcher/text_files.hpp"

namespace weft::launcher {
namespace {

using Names = std::vector<std::string>;

void expect_placed(const Placement& placement, const std::vector<int>& nodes) {
  std::map<int, int> counts;
  for (int rank = 0; rank < std::ssize(nodes); ++rank) {
    const int node = nodes[rank], local = counts[node]++;
    ASSERT_EQ(placement.node_of(rank), node) << placement.text();
    ASSERT_EQ(placement.local_index(rank), local) << placement.text();
    ASSERT_EQ(placement.rank_at(node, local), rank) << placement.text();
  }
  ASSERT_EQ(placement.node_count(), std::ssize(counts));
  for (const auto& [node, count] : counts) ASSERT_EQ(placement.ranks_on(node), count);
}

TEST(Placement, AgreesWithATableOfRanks) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<int> pattern, nodes(1 + random() % 40);
    for (int runs = 1 + static_cast<int>(random() % 6), used = 0; runs > 0; --runs) {
      const int node = static_cast<int>(random() % (used + 1));
      used = std::max(used, node + 1);
      pattern.insert(pattern.end(), 1 + random() % 4, node);
    }
    for (std::size_t rank = 0; rank < nodes.size(); ++rank) nodes[rank] = pattern[rank % pattern.size()];
    expect_placed(Placement::parse(static_cast<int>(nodes.size()), Placement::of_nodes(nodes).text()).value(),
                  nodes);
  }
}

TEST(Placement, ARegularOneTakesOneBlock) {
  EXPECT_EQ(Placement::of_hosts(10000, [](int rank) { return std::to_string(rank % 100); }).text(),
            "(vector,(0,100,1))");
  EXPECT_EQ(Placement::of_hosts(10000, [](int rank) { return std::to_string(rank / 50); }).text(),
            "(vector,(0,200,50))");
}

TEST(Placement, NodesWithoutRanksAreDropped) {
  expect_placed(Placement::parse(3, "(vector,(0,4,2),(4,1,8))").value(), {0, 0, 1});
  for (const char* text : {"", "(vector,)", "(vector,(0,0,1))", "(vector,(0,1))", "(vector,(-1,1,1))"})
    EXPECT_FALSE(Placement::parse(3, text)) << text;
}

HostList hosts_in(std::string_view text) {
  Names ignored;
  return parse_host_file(text, "hosts", ignored);
}

template <class Parse>
std::string complaint_of(const Parse& parse) {
  try {
    parse();
  } catch (const Error& error) {
    return error.message();
  }
  return "";
}

TEST(Hosts, EveryWayOfSavingAFileGivesTheSameJob) {
  const HostList expected{{"a"}, {"b.example", 4}, {"c", 2}};
  for (const char* text :
       {"a\nb.example:4\nc slots=2\n", "\357\273\277a\r\nb.example:4\r\nc slots=2", "a\rb.example:4\rc:2\r",
        "# top\n\n  a  \n\tb.example : 4 # big\n \nc\tslots = 2\n\n",
        "/* two\nlines */ a // one\nb.example\xC2\xA0slots=4\nc CPU=2",
        "a ifhn=a-ib\nb.example:4:mlx5_0\nc 2 all.q@c UNDEFINED"})
    EXPECT_EQ(hosts_in(text), expected) << text;
  EXPECT_EQ(parse_host_list("fd00::1,[fd00::2]:3,me@a,n[1,3]:0"),
            (HostList{{"fd00::1"}, {"fd00::2", 3}, {"me@a"}, {"n1", 0}, {"n3", 0}}));
  EXPECT_EQ(hosts_in("a max-slots=3 username=me port=22"), (HostList{{"me@a", 3, 3, 22}}));
}

TEST(Hosts, ABadLineIsNamed) {
  for (const char* line : {"b:x", "b:-1", "b slots=", "b c", "-b", "b;c", "b:99999999999",
                           "b slots=3 max_slots=2", "b port=0", "+x", "b 2 c"})
    EXPECT_TRUE(
        complaint_of([&] { hosts_in(fmt::format("a\r\n\r\n{}\r\n", line)); }).starts_with("hosts:3: "))
        << line;
  EXPECT_EQ(complaint_of([] { hosts_in("# none\n"); }), "the host file hosts names no host");
}

TEST(PeerSettings, AdaptersAreTakenFromTheirLists) {
  const auto devices_for = [](const char* entry) {
    const char* const entries[] = {entry, nullptr};
    const TranslatedSetting setting = translate_peer_settings(entries).settings.at(0);
    return setting.name + '=' + setting.value;
  };
  EXPECT_EQ(devices_for("MV2_IBA_HCA=a:b"), "WEFT_DEVICES=a,b");
  EXPECT_EQ(devices_for("UCX_NET_DEVICES=mlx5_0:1,eth0"), "WEFT_DEVICES=mlx5_0:1");
}

TEST(Hosts, TheLimitCoversRepeatedFlags) {
  const auto words = shell_words("-host a[1-1048576] -host b program");
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "there are over 1048576 hosts",
                      complaint_of([&] { parse_options("mpiexec", words, {}); }));
}

TEST(Hosts, ARankFileIsReadInAnyOrder) {
  EXPECT_EQ(
      parse_rank_file("rank 2 = c\r\n# first\nrank 0=a slot=1:0-2\nrank 1=+n1\tslot=0:0,1, 1:*", "ranks"),
      (std::vector<RankEntry>{{"a", "1:0-2"}, {"+n1", "0:0,1;1:*"}, {"c"}}));
  for (const char* line :
       {"rank 0=b", "rank x=b", "rank 1=", "rank 1=b slot=", "rank 1=b slot=2-1", "b slot=0", "rank 1=b 0"})
    EXPECT_TRUE(complaint_of([&] {
                  parse_rank_file(fmt::format("rank 0=a\n{}", line), "ranks");
                }).starts_with("ranks:2: "))
        << line;
  EXPECT_EQ(complaint_of([] { parse_rank_file("rank 0=a\nrank 2=a", "ranks"); }),
            "the rank file ranks has no line for rank 1");
}

TEST(Hosts, FluxGivesASlotForEachCore) {
  const HostList hosts =
      parse_flux_resources(R"({"version": 1, "execution": {"nodelist": ["n[7-8]", "gpu"], "R_lite": [
      {"rank": "5", "children": {"core": "0-3,8", "gpu": "0"}}, {"rank": "2,4", "children": {"core": "1"}}]}})");
  EXPECT_EQ(hosts, (HostList{{.host = "n7", .slots = 1, .group = 2},
                             {.host = "n8", .slots = 1, .group = 4},
                             {.host = "gpu", .slots = 5, .group = 5}}));
  EXPECT_THROW(parse_flux_resources("{}"), Error);
}

TEST(SlotPool, FillsFreeSlotsAndThenTheLeastOversubscribedHost) {
  SlotPool pool({{"head", 0}, {"a", 2}, {"b", 4}});
  SlotGrant parents, first, second, third;
  pool.take({.hosts = {"a", "elsewhere"}, .ranks = {1, 1}}, parents);
  const SlotPool::Usage usage = pool.take({3}, first);
  EXPECT_EQ(first.hosts, (Names{"a", "b"}));
  EXPECT_EQ(first.ranks, (std::vector{1, 2}));
  EXPECT_EQ(first.first_slots, (std::vector{1, 0}));
  pool.take({5}, second);
  EXPECT_EQ(second.ranks, (std::vector{1, 4}));
  pool.give_back(usage);
  pool.take({1}, third);
  EXPECT_EQ(third.hosts, Names{"b"});
}

TEST(Hosts, SlurmPatternsExpand) {
  EXPECT_EQ(expand_host_pattern("n[08-10,7],x,r[1-2]g[0-1]-ib"),
            (Names{"n08", "n09", "n10", "n7", "x", "r1g0-ib", "r1g1-ib", "r2g0-ib", "r2g1-ib"}));
  for (const char* pattern : {"n[1-", "n[3-1]", "n[]", "n[0-99999999999]"})
    EXPECT_THROW(expand_host_pattern(pattern), Error) << pattern;
}

class Lines : public testing::Test {
 protected:
  static std::string tag(LineMerger::Source source) { return fmt::format("[{}] ", source.rank); }

  std::string shown;
  LineMerger merger{tag, os::second, [this](int, std::string_view bytes) { shown += bytes; }};
};

TEST_F(Lines, StayWholeHoweverTheyAreCut) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    std::string written[3], read[3];
    shown.clear();
    LineMerger merger_with_long_wait(tag, 1000 * os::second,
                                     [this](int, std::string_view bytes) { shown += bytes; });
    Nanoseconds time = 0;
    for (int step = 0; step < 60; ++step) {
      const int rank = step < 57 ? static_cast<int>(random() % 3) : step - 57;
      std::string piece;
      for (auto left = 1 + random() % 6; left > 0; --left) piece += "abc\n"[random() % 4];
      if (step >= 57) piece += '\n';
      written[rank] += piece;
      merger_with_long_wait.add({rank, 1}, piece,
                                time += static_cast<Nanoseconds>(random() % 90) * os::millisecond);
    }
    merger_with_long_wait.finish();
    std::istringstream lines(shown);
    for (std::string line; std::getline(lines, line);) read[(line.at(1) - '0') % 3] += line.substr(4) + '\n';
    for (const int rank : {0, 1, 2}) ASSERT_EQ(read[rank], written[rank]) << "seed " << seed;
  }
}

TEST_F(Lines, APromptShowsAndHoldsOthersBackForAWhile) {
  merger.add({0, 1}, "name? ", 0);
  EXPECT_EQ(shown, "");
  merger.advance(merger.next_due());
  merger.add({1, 1}, "busy\n", os::second);
  EXPECT_EQ(shown, "[0] name? ");
  EXPECT_EQ(merger.next_due(), 2 * os::second);
  merger.advance(merger.next_due());
  EXPECT_EQ(shown, "[0] name? \n[1] busy\n");
  EXPECT_EQ(merger.next_due(), never);
}

// Searching the held text at each piece would take many minutes, far past the test's time limit.
TEST_F(Lines, WithoutANewlineCostInProportionToTheirSize) {
  merger.add({0, 1}, "prompt", 0);
  merger.advance(merger.next_due());
  const std::string piece(128, 'x');
  constexpr int pieces = 200'000;
  for (int count = 0; count < pieces; ++count) merger.add({1, 1}, piece, os::second);
  merger.finish();
  EXPECT_EQ(shown.size(), std::string("[0] prompt\n[1] ").size() + pieces * piece.size());
}

TEST(Cipher, RefusesChangedAndReplayedFrames) {
  const KeyPair server("one seed"), client("another");
  Cipher sender(client, server.public_key(), false);
  Cipher receiver(server, client.public_key(), true);
  const auto decrypt = [](Cipher& cipher, std::string_view bytes) { return cipher.decrypt(bytes); };
  const std::string first = sender.encrypt("secret"), second = sender.encrypt("more");
  EXPECT_EQ(first.find("secret"), std::string::npos);
  EXPECT_EQ(decrypt(receiver, first.substr(0, first.size() - 1)), std::nullopt);
  EXPECT_EQ(decrypt(receiver, first), "secret");

  Cipher copy = receiver;
  std::string changed = second;
  changed.back() ^= 1;
  EXPECT_THROW(decrypt(copy, changed), Error);
  EXPECT_EQ(decrypt(receiver, second), "more");
  EXPECT_THROW(decrypt(receiver, second), Error);
}

// Two sockets, each a memory domain of two cores with two threads: CPUs n and n + 4 share a core.
class Machine : public testing::Test {
 protected:
  Machine() {
    write("/sys/devices/system/node/has_cpu", "0-1");
    for (int cpu = 0; cpu < 8; ++cpu) {
      const std::string folder = fmt::format("/sys/devices/system/cpu/cpu{}/topology/", cpu);
      const char* socket = cpu % 4 < 2 ? "0-1,4-5" : "2-3,6-7";
      write(folder + "thread_siblings_list", fmt::format("{},{}", cpu % 4, cpu % 4 + 4));
      write(folder + "core_siblings_list", socket);
      write(fmt::format("/sys/devices/system/node/node{}/cpulist", cpu % 4 / 2), socket);
    }
  }
  ~Machine() override { std::filesystem::remove_all(root); }

  void write(const std::string& path, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text << '\n';
  }
  // `flags` are mpiexec's.
  Names bound(std::string_view flags, int count, const char* allowed = "0-7", Threading threading = {},
              std::optional<int> first_slot = std::nullopt) {
    std::vector<LocalRank> ranks(count, {0, threading});
    for (int rank = 0; rank < count; ++rank) ranks[rank].rank = rank;
    const Options options = parse_options("mpiexec", shell_words(fmt::format("{} program", flags)), {});
    const Bindings bindings =
        bind_ranks(options.plan.binding, ranks, os::CpuSet::parse(allowed), first_slot, root);
    Names lists;
    for (const os::CpuSet& cpus : bindings.cpus) lists.push_back(cpus.list());
    if (!bindings.notes.empty()) lists.emplace_back("does not fit");
    return lists;
  }

  std::string root = fmt::format("{}weft-machine-{}", testing::TempDir(), ::getpid());
};

TEST_F(Machine, TheDefaultBindsOnlyWhereItLoadsAllDomainsAlike) {
  EXPECT_EQ(bound("", 4), (Names{"0-1,4-5", "0-1,4-5", "2-3,6-7", "2-3,6-7"}));
  EXPECT_EQ(bound("", 1), Names{});
  EXPECT_EQ(bound("", 3), Names{});
  EXPECT_EQ(bound("", 2, "0-2"), Names{});
  EXPECT_EQ(bound("", 2, "0-1"), Names{});
}

TEST_F(Machine, ThreadsGetCoresOfTheirOwn) {
  EXPECT_EQ(bound("", 4, "0-7", {1, true}), (Names{"0,4", "1,5", "2,6", "3,7"}));
  EXPECT_EQ(bound("", 2, "0-7", {2}), (Names{"0-1,4-5", "2-3,6-7"}));
  EXPECT_EQ(bound("", 3, "0-7", {2}), (Names{"0,4", "1,5", "2-3,6-7"}));
  EXPECT_EQ(bound("", 8, "0-7", {1, true}), (Names{"0", "4", "1", "5", "2", "6", "3", "7"}));
  EXPECT_EQ(bound("", 1, "0-7", {8}), Names{});
  EXPECT_EQ(bound("--map-by core", 2, "0-7", {2}), (Names{"0-1,4-5", "2-3,6-7"}));
  EXPECT_EQ(bound("", 2, "0-3", {4}), (Names{"0-1", "2-3", "does not fit"}));
  EXPECT_EQ(bound("", 3, "0-1", {1, true}), (Names{"0", "1", "0", "does not fit"}));
}

TEST_F(Machine, ASpawnedJobPinsItsThreadsToItsOwnSlots) {
  EXPECT_EQ(bound("", 2, "0-7", {1, true}, 1), (Names{"1,5", "2,6"}));
  EXPECT_EQ(bound("", 2, "0-7", {2}, 1), Names{});
}

TEST_F(Machine, BindingStaysInsideTheCpuset) {
  EXPECT_EQ(bound("--bind-to core", 3, "1-2,5"), (Names{"1,5", "2", "1,5", "does not fit"}));
  EXPECT_EQ(bound("--bind-to socket", 2, "1-2"), (Names{"1", "2"}));
  EXPECT_EQ(bound("--cpu-list 1 --bind-to core", 1, "1-2,5"), Names{"2"});
  EXPECT_EQ(bound("-bind-to user:5,0", 2, "1-2,5"), (Names{"5", "1-2,5", "does not fit"}));
}

TEST_F(Machine, RanksAreSpreadAndBoundAsOpenMpiAndHydraAsk) {
  EXPECT_EQ(bound("--bind-to core:2", 2), (Names{"0-1,4-5", "2-3,6-7"}));
  EXPECT_EQ(bound("--map-by socket --bind-to core", 3), (Names{"0,4", "2,6", "1,5"}));
  EXPECT_EQ(bound("--map-by socket --rank-by core --bind-to core", 4), (Names{"0,4", "1,5", "2,6", "3,7"}));
  EXPECT_EQ(bound("--map-by ppr:2:socket --bind-to core", 4), (Names{"0,4", "1,5", "2,6", "3,7"}));
  EXPECT_EQ(bound("--map-by socket:PE=3", 1), Names{"0-2,4-6"});
  EXPECT_EQ(bound("--map-by slot:PE=3:hwtcpus", 2), (Names{"0-1,4", "2,5-6"}));
  EXPECT_EQ(bound("--map-by core --bind-to hwthread", 2), (Names{"0", "1"}));
  EXPECT_EQ(bound("-map-by core:2 -bind-to core", 2), (Names{"0,4", "2,6"}));
  EXPECT_EQ(bound("-bind-to rr", 3), (Names{"0", "1", "2"}));

  write("/ranks", "rank 0=a slot=1:0\nrank 1=a slot=0:*\nrank 2=a slot=1:1:1\nrank 3=a slot=0:1;1:0");
  EXPECT_EQ(bound("-rf " + root + "/ranks", 4), (Names{"2,6", "0-1,4-5", "7", "1-2,5-6"}));
  write("/ranks", "rank 0=a slot=7");
  EXPECT_EQ(bound("--mca rmaps_rank_file_physical 1 -rf " + root + "/ranks", 1), Names{"3,7"});
}

TEST_F(Machine, RanksArePinnedAsIntelMpiAsks) {
  EXPECT_EQ(bound("OMP_NUM_THREADS=1 I_MPI_PIN_DOMAIN=omp", 2), (Names{"0,4", "2,6"}));
  EXPECT_EQ(bound("I_MPI_PIN_DOMAIN=1 I_MPI_PIN_ORDER=compact", 2), (Names{"0,4", "1,5"}));
  EXPECT_EQ(bound("I_MPI_PIN_DOMAIN=2 I_MPI_PIN_ORDER=scatter", 4), (Names{"0,4", "2,6", "1,5", "3,7"}));
  EXPECT_EQ(bound("I_MPI_PIN_DOMAIN=auto", 2), (Names{"0-1,4-5", "2-3,6-7"}));
  EXPECT_EQ(bound("I_MPI_PIN_DOMAIN=[f0,0x3]", 2), (Names{"4-7", "0-1"}));
  EXPECT_EQ(bound("I_MPI_PIN_PROCESSOR_LIST=allcores:map=scatter", 3), (Names{"0,4", "2,6", "1,5"}));
}

TEST_F(Machine, CoresAreCountedSocketBySocketWhereTheirNumbersAlternate) {
  for (int cpu = 0; cpu < 4; ++cpu)
    write(fmt::format("/sys/devices/system/cpu/cpu{}/topology/core_siblings_list", cpu),
          cpu % 2 ? "1,3" : "0,2");
  write("/sys/devices/system/node/has_cpu", "");
  EXPECT_EQ(bound("", 2, "0-3", {2}), (Names{"0,2", "1,3"}));
}

TEST_F(Machine, CoresFollowTheTightestQuota) {
  const os::CpuSet cpus = os::CpuSet::parse("0-7");
  write("/proc/self/cgroup", "0::/jobs/mine");
  write("/sys/fs/cgroup/jobs/mine/cpu.max", "max 100000");
  EXPECT_EQ(os::usable_cores(cpus, root), 8);
  write("/sys/fs/cgroup/jobs/cpu.max", "250000 100000");
  EXPECT_EQ(os::usable_cores(cpus, root), 3);
  write("/proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/1");
  write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000");
  write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  EXPECT_EQ(os::usable_cores(cpus, root), 1);
}

TEST(StartCpus, RanksThatStartOnOneCpuAreParted) {
  StartCpus start_cpus(3);
  const os::CpuSet cpus = os::CpuSet::parse("2,5,7");
  EXPECT_EQ(start_cpus.assign(1, 7, cpus), 7);
  EXPECT_EQ(start_cpus.assign(0, 7, cpus), 2);
  EXPECT_EQ(start_cpus.assign(2, 2, cpus), 5);
}

TEST(StartCpus, OversubscribedRanksTakeTheCpusInTurnAndStayUnbound) {
  const std::vector<int> cpus = os::CpuSet::allowed().members();
  const int count = static_cast<int>(cpus.size());
  for (int index = 0; index < 3 * count; ++index) {
    // The scheduler may move this thread on before it has looked.
    const auto arrives = [&] {
      os::CpuShare{index, 3 * count, count}.move_into();
      return ::sched_getcpu() == cpus[index % count];
    };
    EXPECT_TRUE(arrives() || arrives() || arrives()) << index;
    EXPECT_EQ(os::CpuSet::allowed().members(), cpus);
  }
}

TEST(Outcome, ADeathOutranksTheAbortThatItCaused) {
  const Plan plan;
  Outcome outcome(plan);
  outcome.handle_message({Kind::aborted, 0, 0, 1, "lost rank 1"});
  outcome.handle_message({Kind::failed, 1, 1, 139, "rank 1 crashed"});
  outcome.handle_message({Kind::failed, 2, 2, 9, "rank 2 fell later"});
  EXPECT_EQ(outcome.exit_status(), 139);
  EXPECT_EQ(outcome.explanation(), Names{"rank 1 crashed"});
}

}  // namespace
}  // namespace weft::launcher
