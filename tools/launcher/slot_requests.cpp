#include "launcher/slot_requests.hpp"

#include "bootstrap/job_variables.hpp"
#include "bootstrap/node_listener.hpp"

namespace weft::launcher {
namespace {

// The link is closed if there is no agent.
Link send_to_spawning_agent(const Environment& environment, const Message& request) {
  const std::string_view name = environment.get(job_variable::agent);
  const os::Descriptor listener = name.empty() ? os::Descriptor() : os::connect_local(name);
  if (!listener) return {};
  Link link(connect_to_listener(listener.get(), environment.get(job_variable::secret), "wants=slots"));
  link.send(request);
  return link;
}

}  // namespace

std::optional<SlotLease> request_slots(const Environment& environment, const SlotRequest& request) {
  Link link = send_to_spawning_agent(environment, {.kind = Kind::reserve, .data = request.encode()});
  std::optional<SlotGrant> grant;
  for (Poller poller; link.is_open() && !grant; poller.wait())
    link.watch(poller, [&](const Message& reserved) { grant = SlotGrant::decode(reserved.data); });
  if (!grant) return std::nullopt;
  return SlotLease{std::move(*grant), std::move(link)};
}

Link detach_from_spawning_job() {
  Link link =
      send_to_spawning_agent(Environment::of_this_process(), {.kind = Kind::detach, .value = ::getpid()});
  link.flush();
  return link;
}

std::set<pid_t> SlotClients::detached() const {
  std::set<pid_t> launchers;
  for (const auto& [number, pid] : detached_) launchers.insert(pid);
  return launchers;
}

void SlotClients::watch(Poller& poller) {
  std::erase_if(clients_, [this](const auto& client) {
    if (!client.second.is_open() && detached_.erase(client.first) == 0)
      report_({Kind::release, node_, client.first});
    return !client.second.is_open();
  });
  for (auto& client : clients_)
    client.second.watch(poller, [this, number = client.first](const Message& request) {
      if (request.kind == Kind::detach)
        detached_[number] = request.value;
      else
        report_({Kind::reserve, node_, number, 0, request.data});
    });
}

void SlotClients::answer(const Message& reserved) {
  if (const auto client = clients_.find(reserved.rank); client != clients_.end())
    client->second.send(reserved);
}

void SlotServer::handle_message(const Message& message) {
  const Key key{message.node, message.rank};
  if (message.kind == Kind::release) {
    if (pool_) pool_->give_back(granted_[key]);
    granted_.erase(key);
    passed_on_.erase(key);
  } else if (pool_) {
    SlotGrant grant = common_;
    granted_[key] = pool_->take(SlotRequest::decode(message.data), grant);
    send_({Kind::reserved, message.node, message.rank, 0, grant.encode()});
  } else {
    passed_on_[key] =
        send_to_spawning_agent(Environment::of_this_process(), {.kind = Kind::reserve, .data = message.data});
  }
}

void SlotServer::watch(Poller& poller) {
  for (auto& request : passed_on_)
    request.second.watch(poller, [this, key = request.first](const Message& reserved) {
      send_({Kind::reserved, key.first, key.second, 0, reserved.data});
    });
}

}  // namespace weft::launcher
