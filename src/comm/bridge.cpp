#include "comm/bridge.hpp"

#include <algorithm>
#include <cstdint>

#include "comm/contexts.hpp"
#include "p2p/endpoint.hpp"

namespace weft {
namespace {

void check_leader(const char* which, int leader, int size) {
  if (leader < 0 || leader >= size)
    fail(ErrorClass::rank, "the {} leader is {}, but the ranks there go from 0 to {}", which, leader,
         size - 1);
}

// Returns the context and the remote group.
PackBuffer agree(const Group& local, ContextId own_half, Swap swap) {
  PackBuffer answer = swap(PackBuffer().put(own_half).put_group(local));
  const auto other_half = answer.take<ContextId>();
  const GroupRef remote = answer.take_group();
  if (const GroupRef shared = intersect(local, *remote); shared->size() > 0)
    fail(ErrorClass::comm,
         "the two groups of an intercommunicator must not overlap, but {} processes are in both",
         shared->size());
  const auto [low, high] = std::minmax(own_half, other_half);
  return PackBuffer().put(derive_context(low, static_cast<std::uint64_t>(high))).put_group(*remote);
}

void exchange_addresses(BootstrapCollective& side, int leader, Swap swap, AddressBook& address_book) {
  const ProcessId self = side.endpoint().identity.self;
  const PackBuffer ours =
      side.gather(leader, PackBuffer().put(self).put_text(address_book.endpoint_address()));
  PackBuffer theirs = side.announce(leader, [&] { return swap(ours); });
  while (!theirs.empty()) {
    const auto process = theirs.take<ProcessId>();
    const std::string address = theirs.take_text();
    if (process.job != self.job) address_book.add_process(process, address);
  }
}

}  // namespace

CommunicatorRef bridge(BootstrapCollective& side, int leader, Swap swap, Communicator& inventor,
                       AddressBook& address_book) {
  const GroupRef& local = side.group();
  PackBuffer terms = side.announce(leader, [&] { return agree(*local, inventor.invent_context(), swap); });
  const auto context = terms.take<ContextId>();
  const GroupRef remote = terms.take_group();

  const JobId job = side.endpoint().identity.self.job;
  if (!local->is_within(job) || !remote->is_within(job)) exchange_addresses(side, leader, swap, address_book);
  // A barrier over both groups. It also keeps a process from connecting to one that does not know its job
  // yet.
  side.gather(leader, {});
  side.announce(leader, [&] { return swap({}); });
  return make_ref<Communicator>(side.endpoint(), local, remote, side.rank(), context);
}

CommunicatorRef create_inter(Communicator& local, int leader, FunctionRef<Communicator&()> peers,
                             int remote_leader, int tag, AddressBook& address_book) {
  check_leader("local", leader, local.size());
  const auto swap = [&](const PackBuffer& packed) {
    const Communicator& both = peers();
    check_leader("remote", remote_leader, both.size());
    BootstrapCollective leaders(both.endpoint, both.group, both.rank,
                                derive_context(both.context, Purpose::leaders, tag));
    return leaders.exchange(remote_leader, packed, remote_leader);
  };
  BootstrapCollective side = local.next_bootstrap_collective();
  return bridge(side, leader, swap, local, address_book);
}

CommunicatorRef create_inter_from_groups(Communicator& self, const Side& local, const Side& remote,
                                         std::string_view tag, AddressBook& address_book) {
  Endpoint& endpoint = self.endpoint;
  const std::optional<int> rank = local.group->rank_of(endpoint.identity.self);
  if (!rank) fail(ErrorClass::group, "this process is not in the local group");
  check_leader("local", local.leader, local.group->size());

  const ContextId venue = context_of_tag(tag);
  const auto swap = [&](const PackBuffer& packed) {
    check_leader("remote", remote.leader, remote.group->size());
    const std::uint64_t pair = fingerprint(*local.group) + fingerprint(*remote.group);
    BootstrapCollective leaders(endpoint, remote.group, *rank, derive_context(venue, Purpose::leaders, pair));
    return leaders.exchange(remote.leader, packed, remote.leader);
  };
  BootstrapCollective side(endpoint, local.group, *rank,
                           derive_context(venue, Purpose::bootstrap, fingerprint(*local.group)));
  return bridge(side, local.leader, swap, self, address_book);
}

}  // namespace weft
