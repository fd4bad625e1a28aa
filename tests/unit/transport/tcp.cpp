#include "transport/tcp/tcp.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <numeric>
#include <random>

#include "base/keyed_hash.hpp"
#include "os/socket.hpp"
#include "transport/tcp/address.hpp"
#include "transport/tcp/burst.hpp"
#include "transport/tcp/frame.hpp"
#include "transport/tcp/handshake.hpp"
#include "unit/transport/conformance.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace weft::rig {
namespace {

using Phase = tcp::Handshake::Phase;
using Result = tcp::Handshake::Result;

Subject tcp_subject(std::vector<const char*> environment = {}) {
  return {[](Member& member) { return open_tcp(member); }, std::move(environment)};
}

INSTANTIATE_TEST_SUITE_P(Tcp, Conformance, testing::Values(tcp_subject()));

bool becomes_ready(int socket, short event) {
  pollfd entry{socket, event, 0};
  return ::poll(&entry, 1, 10'000) == 1;
}

os::Descriptor connect_to(const Member& member) {
  auto socket = os::start_connect({os::IpAddress::loopback(), tcp::TcpAddress::decode(member.address)->port});
  EXPECT_TRUE(becomes_ready(socket.get(), POLLOUT));
  return socket;
}

bool is_dropped_unanswered(const os::Descriptor& socket) {
  char byte = 0;
  return becomes_ready(socket.get(), POLLIN) && ::recv(socket.get(), &byte, 1, 0) <= 0;
}

bool exchange_messages(tcp::Handshake& handshake, Phase own, Phase reply) {
  return handshake.send(own) && becomes_ready(handshake.socket.get(), POLLIN) &&
         handshake.receive(reply) == Result::message;
}

os::IpAddress ip(const char* text) { return *os::IpAddress::parse(text); }

class TcpJob : public testing::Test {
 protected:
  std::string failure_of_a() {
    EXPECT_TRUE(job.run_until([&] { return !a.peer(b).failures.empty(); }));
    return a.peer(b).failures.at(0);
  }

  // Enough messages in a row for `b` to read the sender's socket directly, if nothing prevents that.
  void deliver_a_run(Member& from, Size size) {
    for (int i = 0; i < 12; ++i) ASSERT_TRUE(job.deliver(from, b, size));
  }
  Wakeup let_b_sleep() {
    Wakeup wakeup;
    job.run_for(os::millisecond);
    EXPECT_TRUE(job.run_until([&] {
      b.transport->woke();
      return b.transport->prepare_to_sleep(wakeup = {});
    }));
    return wakeup;
  }
  bool message_from_a_wakes(const Wakeup& wakeup) {
    EXPECT_EQ(a.send(b, 8), Sent::yes);
    std::vector<pollfd> entries;
    for (const int descriptor : wakeup.descriptors) entries.push_back({descriptor, POLLIN, 0});
    return ::poll(entries.data(), entries.size(), 10'000) > 0;
  }

  Job job{tcp_subject({"WEFT_TCP_CONNECT_TIMEOUT=1"}), 3};
  Member& a = job[0];
  Member& b = job[1];
};

#define EXPECT_MENTIONS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

TEST_F(TcpJob, AFirstSendNeedsNoFurtherCallOnEitherSide) {
  ASSERT_EQ(a.send(b, 100), Sent::yes);
  ASSERT_TRUE(job.run_until([&] { return a.transport->close(); }, &a));
  a.transport.reset();
  EXPECT_TRUE(job.run_until([&] { return b.peer(a).received == 1; }));
}

TEST_F(TcpJob, LargeZeroCopySendsOnSeveralLinksShareThePipe) {
  std::array<Transfer, 12> sends;
  for (int i = 0; i < std::ssize(sends); ++i) {
    ASSERT_EQ(a.send_zero_copy(job[1 + i % 2], i % 3 == 0 ? 1000 : 3 * MiB + 17, sends[i]), Sent::yes);
    ASSERT_EQ(a.send(job[1 + i % 2], 5), Sent::yes);
  }
  // The sender has left MPI.
  for (const int rank : {2, 1})
    ASSERT_TRUE(job.run_until([&] { return job[rank].peer(a).received == 12; }, &job[rank]));
  for (const Transfer& send : sends) ASSERT_TRUE(job.run_until([&] { return send.succeeded; }));
}

TEST_F(TcpJob, LongMessagesKeepTheirPlaceAmongHeldOnes) {
  ASSERT_TRUE(job.deliver(a, b));
  std::mt19937 dice(1);
  int sent = 1;
  for (int round = 0; round < 20; ++round) {
    for (int i = 0; i < 12; ++i) {
      const Size most = dice() % 3 == 0 ? tcp::link_limits.prefix : 100;
      sent += a.send(b, static_cast<Size>(dice() % (most + 1))) == Sent::yes;
    }
    ASSERT_TRUE(job.run_until([&] { return b.peer(a).received == sent; }));
  }
  EXPECT_GT(sent, 40);
}

TEST_F(TcpJob, APayloadGoesOnInPlaceOnceItHasAReceiveBuffer) {
  ASSERT_TRUE(job.deliver(a, b));
  b.offers_receive_buffer = false;
  ASSERT_EQ(a.send(b, 1 * MiB), Sent::yes);
  ASSERT_TRUE(job.run_until([&] { return b.transport->poll(b); }, &a));
  b.offers_receive_buffer = true;
  ASSERT_TRUE(job.run_until([&] { return !b.peer(a).receive_memory.empty(); }));
  EXPECT_TRUE(job.run_until([&] { return b.peer(a).received == 2; }));
}

TEST_F(TcpJob, AfterEarlyPayloadsTheLowWaterMarkIsHighOnlyWhileNobodySleeps) {
  deliver_a_run(a, 40 * KiB);
  const Wakeup wakeup = let_b_sleep();
  EXPECT_TRUE(message_from_a_wakes(wakeup));
  b.transport->woke();
  int mark = 0;
  socklen_t length = sizeof mark;
  ASSERT_EQ(::getsockopt(wakeup.descriptors.back(), SOL_SOCKET, SO_RCVLOWAT, &mark, &length), 0);
  EXPECT_GT(mark, 40 * KiB);
}

TEST_F(TcpJob, ALinkThatGoesBackToEpollDeliversShortMessages) {
  deliver_a_run(a, 40 * KiB);
  deliver_a_run(job[2], 8);
  EXPECT_TRUE(job.deliver(a, b));
}

TEST_F(TcpJob, ASleepingThreadIsStillWokenAfterAnotherHasReadManyMessages) {
  ASSERT_TRUE(job.deliver(a, b));
  const Wakeup wakeup = let_b_sleep();
  deliver_a_run(a, 8);
  EXPECT_TRUE(message_from_a_wakes(wakeup));
}

TEST_F(TcpJob, ASleepingThreadIsWokenByALinkThatAnotherHasAccepted) {
  const Wakeup wakeup = let_b_sleep();
  ASSERT_TRUE(job.deliver(a, b));
  EXPECT_TRUE(message_from_a_wakes(wakeup));
}

TEST_F(TcpJob, AMessageThatWasToGoWithTheNextArrivesWithoutOne) {
  ASSERT_TRUE(job.deliver(a, b));
  ASSERT_EQ(a.link(b).try_send_with_next(header_of(1, 10), pattern(1, 10)), Sent::yes);
  EXPECT_TRUE(job.run_until([&] { return b.peer(a).received == 2; }));
}

TEST_F(TcpJob, PagesAreNotGivenBackBeforeTheReceiverHasThem) {
  ASSERT_TRUE(job.deliver(a, b, tcp::link_limits.message));
  Transfer send;
  ASSERT_EQ(a.send_zero_copy(b, 1 * MiB, send), Sent::yes);
  job.run_for(50 * os::millisecond, &a);
  EXPECT_EQ(send.reports, 0);
  b.transport.reset();
  EXPECT_MENTIONS(failure_of_a(), "crashed");
  EXPECT_TRUE(send.reports == 1 && !send.succeeded);
}

TEST_F(TcpJob, PagesForADeadPeerRaiseNoSignal) {
  ASSERT_TRUE(job.deliver(a, b));
  b.transport.reset();
  Transfer send;
  ASSERT_EQ(a.send_zero_copy(b, 2 * MiB, send), Sent::yes);
  EXPECT_MENTIONS(failure_of_a(), "crashed");
}

TEST_F(TcpJob, StraysAreDroppedAndDelayNobody) {
  std::vector<os::Descriptor> silent(300);
  for (os::Descriptor& socket : silent) socket = connect_to(b);
  const os::Descriptor talker = connect_to(b);
  ASSERT_EQ(::send(talker.get(), "G", 1, 0), 1);
  EXPECT_TRUE(job.deliver(a, b));
  EXPECT_TRUE(is_dropped_unanswered(talker));
  EXPECT_TRUE(is_dropped_unanswered(silent.front()));
  EXPECT_TRUE(is_dropped_unanswered(silent.back()));
}

TEST_F(TcpJob, AnotherSecretIsNotAdmitted) {
  a.secret = "another";
  a.send(b, 8);
  EXPECT_MENTIONS(failure_of_a(), "holds another secret");
  EXPECT_EQ(b.peer(a).received, 0);
}

TEST_F(TcpJob, AnotherRankAtThePortGetsNoMessage) {
  b.address = job[2].address;
  a.send(b, 8);
  EXPECT_MENTIONS(failure_of_a(), "rank 0 on host0 cannot connect to rank 1");
  EXPECT_EQ(job[2].peer(a).received, 0);
}

TEST_F(TcpJob, AResponseWithoutTheChallengesNonceIsNotAdmitted) {
  tcp::Handshake client(connect_to(b), key_from(b.secret), {a.id(), "host0"}, b.id());
  ASSERT_TRUE(exchange_messages(client, Phase::hello, Phase::challenge));
  client.socket = connect_to(b);
  ASSERT_TRUE(client.send(Phase::hello) && becomes_ready(client.socket.get(), POLLIN));
  char unread_challenge[1000];
  ASSERT_GT(::recv(client.socket.get(), unread_challenge, sizeof unread_challenge, 0), 0);
  ASSERT_TRUE(client.send(Phase::response));
  EXPECT_TRUE(is_dropped_unanswered(client.socket));
}

TEST_F(TcpJob, ASilentPortIsWaitedForAndNeverSeesTheSecret) {
  const os::Listener listener = os::listen_for_peers(a.settings());
  tcp::TcpAddress address = *tcp::TcpAddress::decode(b.address);
  address.port = listener.port;
  b.address = address.encode();
  a.send(b, 8);
  job.run_for(1300 * os::millisecond);
  EXPECT_TRUE(a.peer(b).failures.empty());

  const os::Descriptor taken = os::accept_connection(listener.sockets[0].get());
  std::string hello(1000, '\0');
  ASSERT_GT(::recv(taken.get(), hello.data(), hello.size(), 0), 0);
  EXPECT_EQ(hello.find(a.secret.substr(0, 8)), std::string::npos);
  ASSERT_EQ(::send(taken.get(), "SSH-2.0", 7, 0), 7);
  EXPECT_MENTIONS(failure_of_a(), "belongs to another program");
}

TEST_F(TcpJob, AConnectionToARankThatHasEndedIsExplained) {
  b.transport.reset();
  a.send(b, 8);
  EXPECT_MENTIONS(failure_of_a(), "refused the connection. That rank has ended.");
}

TEST_F(TcpJob, AnOversizedFrameFromAnotherJobBreaksOnlyItsLink) {
  Member stranger(job, {.self = {JobId{9}, 0}, .host = "far"}, tcp_subject());
  tcp::Handshake client(connect_to(a), key_from(a.secret), {stranger.id(), "far"}, a.id());
  ASSERT_TRUE(exchange_messages(client, Phase::hello, Phase::challenge));
  ASSERT_TRUE(exchange_messages(client, Phase::response, Phase::accept));
  const tcp::Frame frames[] = {{tcp::Frame::Kind::message, 0, header_of(0, 0)},
                               {tcp::Frame::Kind::zero_copy, ~0U}};
  ASSERT_EQ(::send(client.socket.get(), frames, sizeof frames, 0), 64);
  ASSERT_TRUE(job.run_until([&] { return !a.peer(stranger).failures.empty(); }));
  EXPECT_EQ(a.peer(stranger).received, 1);
  EXPECT_MENTIONS(a.peer(stranger).failures[0], "malformed frame from rank 0 of job 00000009 on far");
  EXPECT_TRUE(job.deliver(a, b));
}

TEST_F(TcpJob, BadSettingsAreRefusedInWords) {
  const auto refusal = [](const std::string& variable) {
    try {
      const Job refused(tcp_subject({variable.c_str()}), 1);
    } catch (const Error& error) {
      return error.message();
    }
    return std::string();
  };
  for (const char* range : {"0-5", "9-3", "1-65536", "many", "5-"})
    EXPECT_MENTIONS(refusal(std::string("WEFT_PORTS=") + range), "must be a range");
  EXPECT_MENTIONS(refusal(fmt::format("WEFT_PORTS={}", tcp::TcpAddress::decode(a.address)->port)),
                  "is in use");
  EXPECT_MENTIONS(refusal("WEFT_IFACES=nosuch0"), "which has");
  EXPECT_MENTIONS(refusal("WEFT_IFACES=127.0.0.0/33"), "not a subnet");
  EXPECT_EQ(refusal("WEFT_IFACES=nosuch0,127.0.0.0/8"), "");
}

TEST(TcpPaths, ASharedSubnetComesFirstAndASharedAddressNever) {
  const std::vector<os::Interface> own = {
      {"docker0", ip("172.17.0.1"), 112}, {"eth0", ip("10.0.1.1"), 119}, {"eth0", ip("fd00::1"), 64}};
  const tcp::TcpAddress remote{
      9, "there", "b", {ip("172.17.0.1"), ip("10.0.2.2"), ip("fd00::2"), ip("10.0.0.2")}};
  std::string paths;
  for (const os::SocketAddress& path :
       tcp::paths_between({8, "here"}, own, *tcp::TcpAddress::decode(remote.encode())))
    paths += path.text() + " ";
  EXPECT_EQ(paths, "[fd00::2]:9 10.0.0.2:9 10.0.2.2:9 ");
}

TEST(TcpBurst, OnlyTheTailOfAQuickRunWaits) {
  struct Clock final : os::Scheduler {
    os::Nanoseconds now() const override { return time; }
    void yield() override {}
    void sleep(std::span<const int>, os::Nanoseconds) override {}
    os::Nanoseconds time = os::second;
  } clock;
  tcp::Burst burst;
  std::uint64_t polls = 0;
  // Sends `count` messages `gap` apart, and polls after `pause`. Returns how many waited.
  const auto run = [&](int count, os::Nanoseconds gap, os::Nanoseconds pause) {
    int waited = 0;
    ++polls;
    for (int i = 0; i < count; ++i, clock.time += gap)
      burst.may_wait(polls, clock) ? void(++waited) : burst.sent_at_once(clock);
    clock.time += pause;
    burst.flushed(clock);
    return waited;
  };
  EXPECT_EQ(run(1, 100, 0), 0);
  EXPECT_EQ(run(64, 100, 0), 63);
  EXPECT_EQ(run(64, os::millisecond, 0), 0);
  EXPECT_EQ(run(3, 100, os::millisecond), 2);
  EXPECT_EQ(run(3, 100, os::millisecond), 0) << "a program that computes after its bursts is learnt";
  EXPECT_EQ(run(64, 100, 0), 61);
  EXPECT_EQ(run(64, 100, 0), 63);
}

TEST(TcpFrames, SeededStreamsAgreeWithTheFuzzTargetsModel) {
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::vector<std::uint8_t> input{static_cast<std::uint8_t>(random())};
    for (auto frames = random() % 6; frames > 0; --frames) {
      const auto kind = static_cast<tcp::Frame::Kind>(1 + random() % 4);
      const auto size = static_cast<std::uint32_t>(kind >= tcp::Frame::Kind::closing ? 0 : random() % 90);
      const tcp::Frame frame{kind, size, header_of(round, size)};
      for (const std::byte byte : bytes_of(frame)) input.push_back(std::to_integer<std::uint8_t>(byte));
      for (std::uint32_t i = 0; i < size; ++i) input.push_back(static_cast<std::uint8_t>(random()));
    }
    for (auto slips = random() % 4; slips > 0; --slips)
      input[random() % input.size()] = static_cast<std::uint8_t>(random());
    ASSERT_EQ(LLVMFuzzerTestOneInput(input.data(), input.size()), 0);
  }
}

// The example in the appendix of the SipHash paper.
TEST(KeyedHash, GivesThePublishedValue) {
  std::array<std::uint8_t, 15> message{};
  std::iota(message.begin(), message.end(), std::uint8_t{0});
  EXPECT_EQ(keyed_hash({0x0706050403020100, 0x0f0e0d0c0b0a0908}, bytes_of(message)), 0xa129ca6149be45e5U);
}

}  // namespace
}  // namespace weft::rig
