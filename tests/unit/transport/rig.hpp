// The ranks of a job as transports in one process, driven in turn by one thread.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "transport/context.hpp"

namespace weft::rig {

class Member;
class Job;

// A transport under test.
struct Subject {
  std::function<std::unique_ptr<Transport>(Member&)> open;
  std::vector<const char*> environment = {};  // NAME=value, beside WEFT_IFACES=lo
  bool notices_death = true;                  // false where only the launcher reports a dead peer
};

// The messages from one rank to another are numbered from 0, and all their bytes follow from that number,
// so a receiver can check order, length and content by itself.
Header header_of(Size number, Size size);
std::vector<std::byte> pattern(Size seed, Size size);

struct Transfer final : Completion {
  void on_transferred(bool success) override {
    ++reports;
    succeeded = success;
  }

  std::vector<std::byte> memory;
  int reports = 0;
  bool succeeded = false;
};

class Member final : public TransportContext, public Sink {
 public:
  // What this rank knows of another.
  struct Peer {
    Link* link = nullptr;
    Size sent = 0, received = 0;
    bool is_full = false;  // a send was refused, and on_space has not come since
    std::vector<std::string> failures;
    std::vector<std::byte> receive_memory;
  };

  struct Kept {
    Link& link;
    Size number;
    Bytes payload;
  };

  Member(Job& own_job, Identity who, const Subject& subject);
  virtual ~Member() = default;

  Peer& peer(const Member& other) { return peers_[other.id()]; }
  Link& link(const Member& other);
  ProcessId id() const { return identity_.self; }

  // Each offers the next message of the sequence.
  Sent send(const Member& to, Size size);
  Sent send_in_place(const Member& to, Size size);
  Sent send_zero_copy(const Member& to, Size size, Transfer& transfer);

  // Checks the payloads that links have kept for this rank, and gives them back.
  void give_back_payloads();

  const Settings& settings() const override { return settings_; }
  const Identity& identity() const override { return identity_; }
  os::Scheduler& scheduler() override { return scheduler_; }
  std::optional<std::string> secret_of(JobId of) override;
  std::optional<std::string> address_of(ProcessId process, std::string_view name) override;

  void on_message(Link& from, const Header& header, Bytes payload) override;
  std::byte* receive_buffer(Link& from, const Header& header, Size size) override;
  void on_space(Link& to) override { peers_[to.peer].is_full = false; }
  void on_failure(Link& to, const Error& why) override { peers_[to.peer].failures.push_back(why.message()); }

  Job& job;
  std::string secret = "0123456789abcdef0123456789abcdef";
  std::string address;
  bool offers_receive_buffer = true;
  bool keeps_payloads = false;
  std::vector<Kept> kept;
  std::function<void(Link&)> after_message;

 private:
  Sent count(const Member& to, Sent sent);

  Identity identity_;
  Settings settings_;
  os::SystemScheduler scheduler_;
  std::map<ProcessId, Peer> peers_;

 public:
  // Last, so that what they refer to outlives them.
  std::shared_ptr<void> fixture;         // for the subject's own use
  std::unique_ptr<Transport> transport;  // null once the rank is gone
};

class Job : NonMovable {
 public:
  Job(const Subject& subject, int ranks);

  Member& operator[](int rank) { return *members[rank]; }
  // Polls every living rank, or only `only`, until `done`. False if that takes too long.
  [[nodiscard]] bool run_until(const std::function<bool()>& done, Member* only = nullptr);
  void run_for(os::Nanoseconds time, Member* only = nullptr);
  // Offers a message until it is taken.
  [[nodiscard]] bool retry_send(const std::function<Sent()>& offer);
  // Sends one message and waits for its arrival.
  [[nodiscard]] bool deliver(Member& from, Member& to, Size size = 8);

  std::shared_ptr<void> fixture;  // for the subject's own use
  std::vector<std::unique_ptr<Member>> members;
  os::SystemScheduler clock;
};

}  // namespace weft::rig
