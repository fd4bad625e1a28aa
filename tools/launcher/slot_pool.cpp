#include "launcher/slot_pool.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.hpp"
#include "launcher/wire.hpp"

namespace weft::launcher {
namespace {

template <class Coder, class SomeRequest>
void code_slot_request(Coder code, SomeRequest& request) {
  code(request.anywhere);
  code(request.hosts);
  code(request.ranks);
}

template <class Coder, class SomeGrant>
void code_slot_grant(Coder code, SomeGrant& grant) {
  code(grant.hosts);
  for (auto* numbers : {&grant.ranks, &grant.first_slots, &grant.ports}) code(*numbers);
  code(grant.universe_size);
  code(grant.launch_with);
}

}  // namespace

std::string SlotRequest::encode() const {
  std::string bytes;
  code_slot_request(Encoder(bytes), *this);
  return bytes;
}

SlotRequest SlotRequest::decode(std::string_view bytes) {
  SlotRequest request;
  code_slot_request(Decoder(bytes), request);
  if (request.hosts.size() != request.ranks.size()) fail(ErrorClass::other, "a request for slots is garbled");
  return request;
}

std::string SlotGrant::encode() const {
  std::string bytes;
  code_slot_grant(Encoder(bytes), *this);
  return bytes;
}

SlotGrant SlotGrant::decode(std::string_view bytes) {
  SlotGrant grant;
  code_slot_grant(Decoder(bytes), grant);
  for (const auto* numbers : {&grant.ranks, &grant.first_slots, &grant.ports})
    if (numbers->size() != grant.hosts.size()) fail(ErrorClass::other, "a grant of slots is garbled");
  return grant;
}

int SlotPool::slots() const { return static_cast<int>(std::min<Size>(slots_of(hosts_), most_ranks)); }

// A host without slots, or at its max_slots, comes last.
std::size_t SlotPool::least_oversubscribed() const {
  const auto load = [&](std::size_t host) {
    const HostEntry& entry = hosts_[host];
    return std::pair(entry.slots == 0 || used_[host] >= entry.most_slots,
                     (used_[host] + 1.0) / std::max(entry.slots, 1));
  };
  std::size_t best = 0;
  for (std::size_t host = 1; host < hosts_.size(); ++host)
    if (load(host) < load(best)) best = host;
  return best;
}

SlotPool::Usage SlotPool::take(const SlotRequest& request, SlotGrant& grant) {
  const Usage at_first = used_;
  std::map<std::string_view, int> named;
  for (std::size_t i = 0; i < request.hosts.size(); ++i) named[request.hosts[i]] += request.ranks[i];
  for (std::size_t host = 0; host < hosts_.size(); ++host) used_[host] += named[hosts_[host].host];

  const Usage before = used_;
  int left = request.anywhere;
  for (std::size_t host = 0; host < hosts_.size(); ++host) {
    const int taken = std::clamp(hosts_[host].slots - used_[host], 0, left);
    used_[host] += taken;
    left -= taken;
  }
  for (; left > 0; --left) ++used_[least_oversubscribed()];

  Usage usage(hosts_.size());
  for (std::size_t host = 0; host < hosts_.size(); ++host) {
    usage[host] = used_[host] - at_first[host];
    if (used_[host] == before[host]) continue;
    grant.hosts.push_back(hosts_[host].host);
    grant.ranks.push_back(used_[host] - before[host]);
    grant.first_slots.push_back(before[host]);
    grant.ports.push_back(hosts_[host].port);
  }
  return usage;
}

void SlotPool::give_back(const Usage& usage) {
  for (std::size_t host = 0; host < usage.size(); ++host) used_[host] -= usage[host];
}

}  // namespace weft::launcher
