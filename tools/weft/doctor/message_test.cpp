// Sends a small message and then a large one through a transport, and waits for a reply to each.
//
// A host opens the transport twice, as client and as server. With one instance two hosts would share a
// connection, and a firewall that blocks only one direction would go unnoticed.
#include <algorithm>
#include <map>

#include "transport/ofi/ofi.hpp"
#include "transport/tcp/tcp.hpp"
#include "weft/doctor/path_tests.hpp"

namespace weft::doctor {
namespace {

constexpr Size large_message = 64 * KiB;

class TestEndpoint : public TransportContext, public Sink, NonMovable {
 public:
  TestEndpoint(const PathTest& test, const std::string& name) : test_(test) {
    std::string why_not;
    transport = name == "tcp" ? open_tcp(*this) : open_ofi(*this, why_not);
  }
  virtual ~TestEndpoint() = default;

  const Settings& settings() const override { return test_.settings; }
  const Identity& identity() const override { return test_.bootstrap.identity(); }
  os::Scheduler& scheduler() override { return clock_; }
  std::optional<std::string> secret_of(JobId) override { return secret; }
  std::optional<std::string> address_of(ProcessId process, std::string_view name) override {
    return test_.bootstrap.look_up(process.rank, name);
  }
  std::byte* receive_buffer(Link&, const Header&, Size) override { return nullptr; }
  void on_space(Link&) override {}

 private:
  const PathTest& test_;
  os::SystemScheduler clock_;

 public:
  std::optional<std::string> secret;
  std::unique_ptr<Transport> transport;  // null if this host has no use for it
};

class EchoServer final : public TestEndpoint {
 public:
  using TestEndpoint::TestEndpoint;

  void on_message(Link& from, const Header& header, Bytes) override { from.try_send(header, {}); }
  void on_failure(Link&, const Error&) override {}
};

class EchoClient final : public TestEndpoint {
 public:
  using TestEndpoint::TestEndpoint;

  struct Probe {
    Link* link;
    PathResult result;
    Size trying = 0;  // the bytes in the last message sent
  };

  void add(int partner) {
    const std::string name(transport->name());
    if (Link* link = transport->connect({identity().self.job, partner}))
      probes[partner] = {link, {partner, name, name, std::min(link->limits.message, large_message)}};
  }

  // True when there is nothing left to try.
  bool probe() {
    transport->poll(*this);
    bool is_done = true;
    for (auto& [partner, path] : probes) {
      if (path.result.is_healthy() || !path.result.fault.empty()) continue;
      is_done = false;
      if (path.trying > path.result.passed) continue;
      const std::vector<std::byte> payload(path.trying == 0 ? 1 : path.result.wanted);
      if (path.link->try_send({}, payload) == Sent::yes) path.trying = std::ssize(payload);
    }
    return is_done;
  }

  void on_message(Link& from, const Header&, Bytes) override {
    Probe& path = probes.at(from.peer.rank);
    path.result.passed = path.trying;
  }
  void on_failure(Link& link, const Error& why) override {
    probes.at(link.peer.rank).result.fault = why.message();
  }

  std::map<int, Probe> probes;
};

}  // namespace

void test_messages(const PathTest& test, const std::string& transport) {
  std::unique_ptr<EchoServer> server;
  std::unique_ptr<EchoClient> client;
  try {
    server = std::make_unique<EchoServer>(test, transport);
    if (server->transport) client = std::make_unique<EchoClient>(test, transport);
  } catch (const Error& error) {
    test.result.refusals.push_back(error.message());
  }
  const bool is_open = client && client->transport;
  if (is_open) test.bootstrap.publish(transport, server->transport->address());
  test.bootstrap.fence();
  if (!is_open) return test.bootstrap.fence();

  server->secret = client->secret = test.bootstrap.secret();
  for (const int partner : test.partners) client->add(partner);
  // A little longer than TCP's own timeout, so that the transport's error message arrives first.
  test.run((test.settings.tcp_connect_timeout + 3) * os::second, [&] { return client->probe(); },
           [&] { server->transport->poll(*server); });
  for (const auto& [partner, path] : client->probes) test.result.crossings.push_back(path.result);
}

}  // namespace weft::doctor
