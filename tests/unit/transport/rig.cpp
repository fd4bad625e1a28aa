#include "unit/transport/rig.hpp"

#include <gtest/gtest.h>

#include <cstring>

namespace weft::rig {
namespace {

constexpr os::Nanoseconds time_limit = 20 * os::second;

Settings settings_for(const Subject& subject) {
  std::vector<const char*> environment = subject.environment;
  environment.push_back("WEFT_IFACES=lo");
  environment.push_back(nullptr);
  return Settings::read(environment.data());
}

// No power of two is a multiple of the period, so a misplaced piece shows.
const std::vector<std::byte>& noise() {
  static const std::vector<std::byte> bytes = [] {
    std::vector<std::byte> made(65521);
    for (std::size_t i = 0; i < made.size(); ++i) made[i] = static_cast<std::byte>(scramble(i + 1));
    return made;
  }();
  return bytes;
}

bool same_bytes(Bytes a, Bytes b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

}  // namespace

Header header_of(Size number, Size size) {
  return {{static_cast<std::uint64_t>(number), static_cast<std::uint64_t>(size), scramble(~number ^ size)}};
}

std::vector<std::byte> pattern(Size seed, Size size) {
  std::vector<std::byte> bytes;
  bytes.reserve(size);
  for (Size start = static_cast<Size>(scramble(seed) % noise().size()); std::ssize(bytes) < size; start = 0) {
    const auto first = noise().begin() + start;
    bytes.insert(bytes.end(), first, first + std::min(size - std::ssize(bytes), std::ssize(noise()) - start));
  }
  return bytes;
}

Member::Member(Job& own_job, Identity who, const Subject& subject)
    : job(own_job), identity_(std::move(who)), settings_(settings_for(subject)) {
  transport = subject.open(*this);
  address = transport->address();
}

Link& Member::link(const Member& other) {
  Link*& known = peer(other).link;
  if (!known) known = transport->connect(other.id());
  if (!known) fail(ErrorClass::intern, "rank {} has no way to rank {}", id().rank, other.id().rank);
  return *known;
}

Sent Member::count(const Member& to, Sent sent) {
  peer(to).sent += sent == Sent::yes;
  peer(to).is_full = sent == Sent::full;
  return sent;
}

Sent Member::send(const Member& to, Size size) {
  return count(to, link(to).try_send(header_of(peer(to).sent, size), pattern(peer(to).sent, size)));
}

Sent Member::send_in_place(const Member& to, Size size) {
  std::byte* place = link(to).reserve(size);
  if (!place) return count(to, Sent::full);
  const auto payload = pattern(peer(to).sent, size);
  std::copy(payload.begin(), payload.end(), place);
  link(to).commit(header_of(peer(to).sent, size), size);
  return count(to, Sent::yes);
}

Sent Member::send_zero_copy(const Member& to, Size size, Transfer& transfer) {
  transfer.memory = pattern(peer(to).sent, size);
  return count(to, link(to).try_send_zero_copy(header_of(peer(to).sent, size), transfer.memory, transfer));
}

std::optional<std::string> Member::secret_of(JobId) {
  return transport ? std::optional(secret) : std::nullopt;
}

std::optional<std::string> Member::address_of(ProcessId process, std::string_view) {
  for (const auto& member : job.members)
    if (member->id() == process) return member->address;
  return std::nullopt;
}

void Member::on_message(Link& from, const Header& header, Bytes payload) {
  Peer& sender = peers_[from.peer];
  if (!sender.link) sender.link = &from;
  EXPECT_EQ(sender.link, &from) << "a peer has one link";
  EXPECT_TRUE(sender.failures.empty()) << "a message after the failure";
  const Size number = sender.received++;
  EXPECT_EQ(header.words, header_of(number, std::ssize(payload)).words);
  EXPECT_TRUE(same_bytes(payload, pattern(number, std::ssize(payload)))) << "message " << number;
  if (const auto receive_memory = std::exchange(sender.receive_memory, {}); !receive_memory.empty()) {
    EXPECT_EQ(payload.data(), receive_memory.data());
  }
  if (keeps_payloads && from.keep_payload()) kept.push_back({from, number, payload});
  if (after_message) after_message(from);
}

void Member::give_back_payloads() {
  for (const auto& [link, number, payload] : std::exchange(kept, {})) {
    EXPECT_TRUE(same_bytes(payload, pattern(number, std::ssize(payload)))) << "kept message " << number;
    link.give_back(payload);
  }
}

std::byte* Member::receive_buffer(Link& from, const Header& header, Size size) {
  Peer& sender = peers_[from.peer];
  EXPECT_EQ(header.words, header_of(sender.received, size).words);
  if (!offers_receive_buffer) return nullptr;
  sender.receive_memory.resize(size);
  return sender.receive_memory.data();
}

Job::Job(const Subject& subject, int ranks) {
  for (int rank = 0; rank < ranks; ++rank) {
    const Identity identity{.self = {JobId{7}, rank},
                            .size = ranks,
                            .host = fmt::format("host{}", rank),
                            .placement = Placement(ranks, {{0, 1, ranks}}),
                            .node_cores = ranks};
    members.push_back(std::make_unique<Member>(*this, identity, subject));
  }
  // As the runtime does once the addresses have been exchanged.
  for (const auto& member : members) member->transport->poll(*member);
}

bool Job::run_until(const std::function<bool()>& done, Member* only) {
  const os::Nanoseconds deadline = clock.now() + time_limit;
  while (!done()) {
    if (clock.now() > deadline || testing::Test::HasFailure()) return false;
    bool worked = false;
    for (const auto& member : members)
      if (member->transport && (!only || only == member.get())) worked |= member->transport->poll(*member);
    if (!worked) clock.sleep({}, 20 * os::microsecond);
  }
  return true;
}

void Job::run_for(os::Nanoseconds time, Member* only) {
  const os::Nanoseconds end = clock.now() + time;
  EXPECT_TRUE(run_until([&] { return clock.now() >= end; }, only));
}

bool Job::retry_send(const std::function<Sent()>& offer) {
  return run_until([&] { return offer() == Sent::yes; });
}

bool Job::deliver(Member& from, Member& to, Size size) {
  return retry_send([&] { return from.send(to, size); }) &&
         run_until([&] { return to.peer(from).received == from.peer(to).sent; });
}

}  // namespace weft::rig
