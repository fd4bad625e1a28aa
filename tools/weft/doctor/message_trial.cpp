// Sends a small message and then a large one through a whole transport, and waits for a reply to each.
//
// A host opens the transport twice, to call and to answer. With one, two hosts would share whichever
// connection came about, and a firewall that blocks only one of them would go unseen.
#include <algorithm>
#include <map>

#include "transport/ofi/ofi.hpp"
#include "transport/tcp/tcp.hpp"
#include "weft/doctor/trials.hpp"

namespace weft::doctor {
namespace {

constexpr Size large_message = 64 * KiB;

class Side : public TransportContext, public Sink, Pinned {
 public:
  Side(const Trial& trial, const std::string& name) : trial_(trial) {
    std::string why_not;
    transport = name == "tcp" ? open_tcp(*this) : open_ofi(*this, why_not);
  }
  virtual ~Side() = default;

  const Settings& settings() const override { return trial_.settings; }
  const Identity& identity() const override { return trial_.bootstrap.identity(); }
  os::Scheduler& scheduler() override { return clock_; }
  std::optional<std::string> secret_of(JobId) override { return secret; }
  std::optional<std::string> address_of(ProcessId process, std::string_view name) override {
    return trial_.bootstrap.look_up(process.rank, name);
  }
  std::byte* receive_buffer(Link&, const Header&, Size) override { return nullptr; }
  void on_room(Link&) override {}

 private:
  const Trial& trial_;
  os::SystemScheduler clock_;

 public:
  std::optional<std::string> secret;
  std::unique_ptr<Transport> transport;  // null if this host has no use for it
};

class Answerer final : public Side {
 public:
  using Side::Side;

  void on_message(Link& from, const Header& header, Bytes) override { from.try_send(header, {}); }
  void on_failure(Link&, const Error&) override {}
};

class Caller final : public Side {
 public:
  using Side::Side;

  struct Call {
    Link* link;
    Crossing crossing;
    Size trying = 0;
  };

  void add(int partner) {
    const std::string name(transport->name());
    if (Link* link = transport->connect({identity().self.job, partner}))
      calls[partner] = {link, {partner, name, name, std::min(link->limits.message, large_message)}};
  }

  // True when there is nothing left to try.
  bool probe() {
    transport->poll(*this);
    bool is_done = true;
    for (auto& [partner, call] : calls) {
      if (call.crossing.is_sound() || !call.crossing.fault.empty()) continue;
      is_done = false;
      if (call.trying > call.crossing.passed) continue;
      const std::vector<std::byte> payload(call.trying == 0 ? 1 : call.crossing.wanted);
      if (call.link->try_send({}, payload) == Sent::yes) call.trying = std::ssize(payload);
    }
    return is_done;
  }

  void on_message(Link& from, const Header&, Bytes) override {
    Call& call = calls.at(from.peer.rank);
    call.crossing.passed = call.trying;
  }
  void on_failure(Link& link, const Error& why) override {
    calls.at(link.peer.rank).crossing.fault = why.message();
  }

  std::map<int, Call> calls;
};

}  // namespace

void try_messages(const Trial& trial, const std::string& transport) {
  std::unique_ptr<Answerer> answerer;
  std::unique_ptr<Caller> caller;
  try {
    answerer = std::make_unique<Answerer>(trial, transport);
    if (answerer->transport) caller = std::make_unique<Caller>(trial, transport);
  } catch (const Error& error) {
    trial.checkup.refusals.push_back(error.message());
  }
  const bool is_open = caller && caller->transport;
  if (is_open) trial.bootstrap.publish(transport, answerer->transport->address());
  trial.bootstrap.fence();
  if (!is_open) return trial.bootstrap.fence();

  answerer->secret = caller->secret = trial.bootstrap.secret();
  for (const int partner : trial.partners) caller->add(partner);
  // A little longer than TCP waits, so that it can give its own account.
  trial.run((trial.settings.tcp_connect_timeout + 3) * os::second, [&] { return caller->probe(); },
            [&] { answerer->transport->poll(*answerer); });
  for (const auto& [partner, call] : caller->calls) trial.checkup.crossings.push_back(call.crossing);
}

}  // namespace weft::doctor
