#include "unit/transport/conformance.hpp"

#include <deque>
#include <random>

namespace weft::rig {
namespace {

// Sends until the link has no space, and returns whether that happened.
bool fill(Member& from, Member& to, Size size) {
  for (Size sent = 0; sent < 256 * MiB; sent += size + Size{sizeof(Header)})
    if (from.send(to, size) != Sent::yes) return from.peer(to).is_full;
  return false;
}

bool has_all(Member& receiver, Member& sender) {
  return receiver.peer(sender).received == sender.peer(receiver).sent;
}

// Waits as the engine does, while `meanwhile` stands for the other ranks. False if a sleep was not ended
// by the transport.
bool sleep_until(Member& sleeper, const std::function<bool()>& done, const std::function<void()>& meanwhile) {
  constexpr os::Nanoseconds limit = 10 * os::second;
  const os::Nanoseconds deadline = sleeper.job.clock.now() + limit;
  while (!done() && sleeper.job.clock.now() < deadline) {
    Wakeup wakeup{.limit = limit};
    if (sleeper.transport->prepare_to_sleep(wakeup)) {
      meanwhile();
      sleeper.job.clock.sleep(wakeup.descriptors, wakeup.limit);
    }
    sleeper.transport->woke();
    sleeper.transport->poll(sleeper);
  }
  return sleeper.job.clock.now() < deadline;
}

TEST_P(Conformance, LimitsAreConsistent) {
  const Limits& limits = a.link(b).limits;
  EXPECT_GT(limits.eager, 0);
  EXPECT_GT(limits.message, 0);
  EXPECT_EQ(a.link(b).peer, b.id());
  EXPECT_EQ(a.transport->connect(b.id()), &a.link(b));
}

TEST_P(Conformance, EverySizeArrivesIntact) {
  const Size most = a.link(b).limits.copied();
  for (Size size = 0; size < 200; ++size) ASSERT_TRUE(job.deliver(a, b, size));
  for (Size power = 256; power <= most; power *= 2)
    for (const Size size : {power - 1, power, power + 1})
      ASSERT_TRUE(job.deliver(b, a, std::min(size, most)));
  ASSERT_TRUE(job.deliver(a, b, most));
}

// The link is empty each time, which a transport may use to start afresh.
TEST_P(Conformance, LargeMessagesFindSpaceAfterAnyNumberOfSmallOnes) {
  const Size most = std::min<Size>(a.link(b).limits.copied(), 256 * KiB);
  for (int round = 0; round < 120; ++round) {
    for (int small = 0; small < round % 23; ++small) ASSERT_TRUE(job.deliver(a, b, 24));
    for (const Size size : {most / 2 + round, most}) ASSERT_TRUE(job.deliver(a, b, size));
  }
}

TEST_P(Conformance, BothEndsMayConnectAtOnce) {
  for (int round = 0; round < 5; ++round) {
    Job fresh(GetParam(), 3);
    for (int from = 0; from < 3; ++from)
      for (int step : {1, 2}) fresh[from].send(fresh[(from + step) % 3], 8);
    for (int from = 0; from < 3; ++from)
      for (int step : {1, 2}) ASSERT_TRUE(fresh.deliver(fresh[from], fresh[(from + step) % 3]));
  }
}

TEST_P(Conformance, RandomTrafficArrivesOnceAndInOrder) {
  std::mt19937_64 random(testing::UnitTest::GetInstance()->random_seed() * GTEST_FLAG_GET(shuffle));
  const auto up_to = [&](Size most) { return static_cast<Size>(random() % (most + 1)); };
  std::deque<Transfer> transfers;
  for (int step = 0; step < 4000; ++step) {
    const int rank = static_cast<int>(up_to(3));
    Member& from = job[rank];
    Member& to = job[(rank + 1 + static_cast<int>(up_to(2))) % 4];
    const Limits& limits = from.link(to).limits;
    const Size size = up_to(limits.copied() >> up_to(14));
    const Size choice = up_to(19);
    from.offers_receive_buffer = up_to(1) == 0;
    from.keeps_payloads = up_to(1) == 0;
    if (up_to(29) == 0) from.give_back_payloads();
    if (choice < 3) from.transport->poll(from);
    if (from.peer(to).is_full) continue;
    if (choice == 3 && limits.zero_copy > 0) {
      if (from.send_zero_copy(to, std::min(limits.zero_copy, 1 + 4 * size), transfers.emplace_back()) !=
          Sent::yes)
        transfers.pop_back();
    } else {
      const bool is_in_place = choice < 8 && size <= limits.message;
      ASSERT_NE(is_in_place ? from.send_in_place(to, size) : from.send(to, size), Sent::failed);
    }
  }
  for (const auto& from : job.members)
    for (const auto& to : job.members)
      ASSERT_TRUE(job.run_until([&] { return has_all(*to, *from) && !from->peer(*to).is_full; }));
  for (const Transfer& transfer : transfers) ASSERT_TRUE(job.run_until([&] { return transfer.reports > 0; }));
  job.run_for(10 * os::millisecond);
  for (const auto& member : job.members) member->give_back_payloads();
  for (const Transfer& transfer : transfers) EXPECT_TRUE(transfer.reports == 1 && transfer.succeeded);
  for (const auto& from : job.members)
    for (const auto& to : job.members) EXPECT_TRUE(has_all(*to, *from));
}

TEST_P(Conformance, AFullLinkSaysWhenItHasSpace) {
  ASSERT_TRUE(job.deliver(a, b));
  for (const Size size : {Size{200}, a.link(b).limits.message}) {
    ASSERT_TRUE(fill(a, b, size));
    ASSERT_TRUE(job.run_until([&] { return !a.peer(b).is_full && has_all(b, a); }));
    ASSERT_TRUE(job.deliver(a, b, size));
  }
}

TEST_P(Conformance, AFullLinkHoldsUpNoOther) {
  ASSERT_TRUE(job.deliver(a, b));
  ASSERT_TRUE(job.deliver(a, job[2]));
  ASSERT_TRUE(fill(a, b, a.link(b).limits.message));
  ASSERT_TRUE(job.run_until([&] { return a.send(job[2], 8) == Sent::yes; }, &a));
  EXPECT_TRUE(job.run_until([&] { return has_all(job[2], a); }, &job[2]));
}

TEST_P(Conformance, WhatWasSentArrivesWithoutAFurtherCall) {
  ASSERT_TRUE(job.deliver(a, b));
  for (int burst = 0; burst < 5; ++burst) a.send(b, 8);
  ASSERT_TRUE(job.run_until([&] { return has_all(b, a); }, &b));
  ASSERT_TRUE(fill(a, b, a.link(b).limits.message));
  EXPECT_TRUE(job.run_until([&] { return has_all(b, a); }, &b));
}

TEST_P(Conformance, TheSinkMaySend) {
  ASSERT_TRUE(job.deliver(a, b));
  ASSERT_TRUE(job.deliver(b, a));
  a.after_message = [&](Link&) { EXPECT_EQ(a.send(b, 24), Sent::yes); };
  b.after_message = [&](Link&) { EXPECT_TRUE(b.peer(a).sent == 100 || b.send(a, 40) == Sent::yes); };
  ASSERT_EQ(a.send(b, 0), Sent::yes);
  EXPECT_TRUE(job.run_until([&] { return b.peer(a).received == 101; }));
}

TEST_P(Conformance, AZeroCopySendArrivesAndCompletes) {
  const Size most = std::min(a.link(b).limits.zero_copy, 16 * MiB);
  if (most == 0) GTEST_SKIP() << "not offered";
  for (const Size size : {Size{1}, most / 7, most}) {
    for (const bool has_buffer : {true, false}) {
      Transfer transfer;
      b.offers_receive_buffer = has_buffer;
      ASSERT_TRUE(job.retry_send([&] { return a.send_zero_copy(b, size, transfer); }));
      EXPECT_EQ(transfer.reports, 0) << "only poll may report";
      ASSERT_TRUE(job.run_until([&] { return transfer.reports > 0; }));
      EXPECT_TRUE(transfer.succeeded);
      std::fill(transfer.memory.begin(), transfer.memory.end(), std::byte{0});
      ASSERT_TRUE(job.deliver(a, b));
    }
  }
}

TEST_P(Conformance, ExposedMemoryIsReadAndWritten) {
  ASSERT_TRUE(job.deliver(a, b));
  if (a.link(b).limits.direct == 0) GTEST_SKIP() << "not offered";
  for (const Size size : {std::min(a.link(b).limits.direct, MiB), 5 * MiB + 3}) {
    auto exposed = pattern(1, size + 2);
    auto expected = exposed;
    const auto key = b.transport->expose(exposed);
    if (!key) GTEST_SKIP() << "not allowed here";
    const auto inside = reinterpret_cast<std::uint64_t>(exposed.data() + 1);
    Transfer read, write;
    read.memory.resize(size);
    write.memory = pattern(2, size);

    if (!a.link(b).read(read.memory, inside, *key, read)) GTEST_SKIP() << "not allowed here";
    ASSERT_TRUE(job.run_until([&] { return read.reports > 0; }));
    EXPECT_TRUE(read.succeeded && std::equal(read.memory.begin(), read.memory.end(), exposed.begin() + 1));

    if (a.link(b).write(write.memory, inside, *key, write)) {
      ASSERT_TRUE(job.run_until([&] { return write.reports > 0; }));
      std::copy(write.memory.begin(), write.memory.end(), expected.begin() + 1);
      EXPECT_TRUE(write.succeeded && exposed == expected);
    }
    b.transport->withdraw(*key);
  }
}

TEST_P(Conformance, AMessageWakesASleeper) {
  ASSERT_TRUE(job.deliver(a, b));
  for (Size count = 2; count < 30; ++count) {
    const auto send_once = [&] { EXPECT_TRUE(a.peer(b).sent == count || a.send(b, 8) == Sent::yes); };
    ASSERT_TRUE(sleep_until(
        b, [&] { return b.peer(a).received == count; }, send_once));
  }
}

TEST_P(Conformance, AFirstMessageWakesASleeper) {
  const auto call = [&] {
    if (a.peer(b).sent == 0) a.send(b, 8);
    job.run_for(20 * os::millisecond, &a);
    if (a.peer(b).sent == 0) a.send(b, 8);
  };
  EXPECT_TRUE(sleep_until(
      b, [&] { return b.peer(a).received == 1; }, call));
}

TEST_P(Conformance, FreeSpaceWakesASleeper) {
  ASSERT_TRUE(job.deliver(a, b));
  ASSERT_TRUE(fill(a, b, a.link(b).limits.message));
  const auto drain = [&] { EXPECT_TRUE(job.run_until([&] { return has_all(b, a); }, &b)); };
  EXPECT_TRUE(sleep_until(
      a, [&] { return !a.peer(b).is_full; }, drain));
}

TEST_P(Conformance, AnIdleTransportLetsItsProcessSleep) {
  ASSERT_TRUE(job.deliver(a, b));
  job.run_for(10 * os::millisecond);
  int sleeps = 0;
  const os::Nanoseconds end = job.clock.now() + 50 * os::millisecond;
  for (; job.clock.now() < end; ++sleeps) {
    Wakeup wakeup{.limit = 25 * os::millisecond};
    if (b.transport->prepare_to_sleep(wakeup)) job.clock.sleep(wakeup.descriptors, wakeup.limit);
    b.transport->woke();
    b.transport->poll(b);
  }
  EXPECT_LT(sleeps, 100);
}

TEST_P(Conformance, WhatWasSentBeforeClosingArrivesAndNobodyFails) {
  ASSERT_TRUE(job.deliver(b, a));
  ASSERT_TRUE(job.retry_send([&] { return a.send(job[2], 8); }));
  ASSERT_TRUE(job.deliver(a, b));
  ASSERT_TRUE(fill(a, b, 4000));
  ASSERT_TRUE(job.run_until([&] { return a.transport->close(); }));
  a.transport.reset();
  ASSERT_TRUE(job.run_until([&] { return has_all(b, a) && has_all(job[2], a); }));
  job.run_for(20 * os::millisecond);
  for (Member* rest : {&b, &job[2], &job[3]}) {
    ASSERT_TRUE(job.run_until([&] { return rest->transport->close(); }));
    EXPECT_EQ(rest->peer(a).failures, std::vector<std::string>());
  }
}

TEST_P(Conformance, ADeadPeerIsReportedOnceWithBothEnds) {
  if (!GetParam().notices_death) GTEST_SKIP() << "left to the launcher";
  ASSERT_TRUE(job.deliver(a, b));
  ASSERT_TRUE(job.deliver(a, job[2]));
  Transfer transfer;
  const Size size = std::min(a.link(b).limits.zero_copy, 16 * MiB);
  const bool has_zero_copy_send = size > 0 && a.send_zero_copy(b, size, transfer) == Sent::yes;
  b.transport.reset();
  const auto& failures = a.peer(b).failures;
  ASSERT_TRUE(job.run_until([&] { return a.send(b, 8) != Sent::yes && !failures.empty(); }));
  EXPECT_EQ(a.send(b, 8), Sent::failed);
  EXPECT_TRUE(job.deliver(a, job[2]));
  EXPECT_EQ(transfer.reports, has_zero_copy_send ? 1 : 0);
  ASSERT_EQ(failures.size(), 1U);
  for (const char* name : {"rank 0", "host0", "rank 1", "host1"})
    EXPECT_NE(failures[0].find(name), std::string::npos) << failures[0];
  EXPECT_TRUE(job.run_until([&] { return a.transport->close(); }));
}

TEST_P(Conformance, TrafficIsCounted) {
  for (int i = 0; i < 10; ++i) ASSERT_TRUE(job.deliver(a, b, 1000));
  Traffic total;
  for (const Traffic& rail : a.transport->traffic()) {
    total.messages += rail.messages;
    total.bytes += rail.bytes;
  }
  EXPECT_GE(total.messages, 10);
  EXPECT_GE(total.bytes, 10000);
}

}  // namespace
}  // namespace weft::rig
