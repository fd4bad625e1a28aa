#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "base/error.hpp"
#include "bootstrap/placement.hpp"
#include "launcher/binding.hpp"
#include "launcher/cipher.hpp"
#include "launcher/hosts.hpp"
#include "launcher/lines.hpp"
#include "launcher/outcome.hpp"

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

std::string complaint_about(std::string_view text) {
  try {
    parse_host_file(text, "hosts");
  } catch (const Error& error) {
    return error.message();
  }
  return "";
}

TEST(Hosts, EveryWayOfSavingAFileGivesTheSameJob) {
  const HostList expected{{"a", 1}, {"b.example", 4}, {"c", 2}};
  for (const char* text :
       {"a\nb.example:4\nc slots=2\n",
        "\xEF\xBB\xBF"
        "a\r\nb.example:4\r\nc slots=2",
        "a\rb.example:4\rc:2\r", "# top\n\n  a  \n\tb.example : 4 # big\n \nc\tslots = 2 max_slots=8\n\n"})
    EXPECT_EQ(parse_host_file(text, "hosts"), expected) << text;
  EXPECT_EQ(parse_host_list("fd00::1,[fd00::2]:3,me@a"),
            (HostList{{"fd00::1", 1}, {"fd00::2", 3}, {"me@a", 1}}));
}

TEST(Hosts, ABadLineIsNamed) {
  for (const char* line : {"b:x", "b:0", "b slots=", "b c", "-b", "b;c", "b:99999999999"})
    EXPECT_TRUE(complaint_about(fmt::format("a\r\n\r\n{}\r\n", line)).starts_with("hosts:3: ")) << line;
  EXPECT_EQ(complaint_about("# none\n"), "the host file hosts names no host");
}

TEST(Hosts, SlurmPatternsExpand) {
  EXPECT_EQ(expand_host_pattern("n[08-10,7],x,r[1-2]g[0-1]-ib"),
            (Names{"n08", "n09", "n10", "n7", "x", "r1g0-ib", "r1g1-ib", "r2g0-ib", "r2g1-ib"}));
  for (const char* pattern : {"n[1-", "n[3-1]", "n[]", "n[0-99999999999]"})
    EXPECT_THROW(expand_host_pattern(pattern), Error) << pattern;
}

class Lines : public testing::Test {
 protected:
  std::string shown;
  LineMerger merger{"[%r] ", os::second, [this](int, std::string_view bytes) { shown += bytes; }};
};

TEST_F(Lines, StayWholeHoweverTheyAreCut) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    std::string written[3], read[3];
    shown.clear();
    LineMerger merger_with_long_wait("[%r] ", 1000 * os::second,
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
  Cipher sender(client.session_keys(server.public_key(), false));
  Cipher receiver(server.session_keys(client.public_key(), true));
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
  Names bound(const Plan& plan, int ranks, const char* allowed = "0-7") {
    Names lists;
    for (const os::CpuSet& cpus : bind_ranks(plan, ranks, os::CpuSet::parse(allowed), root))
      lists.push_back(cpus.list());
    return lists;
  }

  std::string root = fmt::format("{}weft-machine-{}", testing::TempDir(), ::getpid());
};

TEST_F(Machine, TheDefaultBindsOnlyWhereItLoadsAllDomainsAlike) {
  EXPECT_EQ(bound({}, 4), (Names{"0-1,4-5", "0-1,4-5", "2-3,6-7", "2-3,6-7"}));
  EXPECT_EQ(bound({}, 1), Names{});
  EXPECT_EQ(bound({}, 3), Names{});
  EXPECT_EQ(bound({}, 2, "0-2"), Names{});
  EXPECT_EQ(bound({}, 2, "0-1"), Names{});
}

TEST_F(Machine, BindingStaysInsideTheCpuset) {
  EXPECT_EQ(bound({.bind_to = "core"}, 3, "1-2,5"), (Names{"1,5", "2", "1,5"}));
  EXPECT_EQ(bound({.bind_to = "core", .cpus_per_rank = 2}, 2), (Names{"0-1,4-5", "2-3,6-7"}));
  EXPECT_EQ(bound({.bind_to = "core", .spread_over = "socket"}, 3), (Names{"0,4", "2,6", "1,5"}));
  EXPECT_EQ(bound({.bind_to = "socket"}, 2, "1-2"), (Names{"1", "2"}));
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
