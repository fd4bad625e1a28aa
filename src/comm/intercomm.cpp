#include "comm/creation.hpp"

#include "comm/contexts.hpp"
#include "p2p/endpoint.hpp"

namespace weft {
namespace {

void check_leader(const char* which, int leader, int size) {
  if (leader < 0 || leader >= size)
    fail(ErrorClass::rank, "the {} leader is {}, but the ranks there go from 0 to {}", which, leader,
         size - 1);
}

// Runs on the leaders. Returns the new context id and the remote group.
PackBuffer exchange_groups(const Group& local, ContextId own_id, LeaderExchange exchange) {
  PackBuffer answer = exchange(PackBuffer().put(own_id).put_group(local));
  const auto other_id = answer.take<ContextId>();
  const GroupRef remote = answer.take_group();
  if (const GroupRef shared = intersect(local, *remote); shared->size() > 0)
    fail(ErrorClass::comm,
         "the two groups of an intercommunicator must not overlap, but {} processes are in both",
         shared->size());
  const auto [low, high] = std::minmax(own_id, other_id);
  return PackBuffer().put(derive_context(low, static_cast<std::uint64_t>(high))).put_group(*remote);
}

void exchange_addresses(BootstrapCollective& ranks, int leader, LeaderExchange exchange,
                        AddressBook& address_book) {
  const ProcessId self = ranks.endpoint().identity.self;
  const PackBuffer ours =
      ranks.gather(leader, PackBuffer().put(self).put_text(address_book.endpoint_address()));
  PackBuffer theirs = ranks.run_at_root(leader, [&] { return exchange(ours); });
  while (!theirs.empty()) {
    const auto process = theirs.take<ProcessId>();
    address_book.add_process(process, theirs.take_text());
  }
}

// The leaders' last message is the only empty one.
CommunicatorRef join_in_steps(BootstrapCollective& ranks, int leader, LeaderExchange exchange,
                              Communicator& id_source, AddressBook& address_book) {
  const GroupRef& local = ranks.group();
  PackBuffer agreed = ranks.run_at_root(
      leader, [&] { return exchange_groups(*local, id_source.unique_context(), exchange); });
  const auto context = agreed.take<ContextId>();
  const GroupRef remote = agreed.take_group();

  const JobId job = ranks.endpoint().identity.self.job;
  if (!local->is_within(job) || !remote->is_within(job))
    exchange_addresses(ranks, leader, exchange, address_book);
  // A barrier over both groups. No process may connect to another before that one has its job's secret.
  ranks.gather(leader, {});
  ranks.run_at_root(leader, [&] { return exchange({}); });
  return make_ref<Communicator>(ranks.endpoint(), local, remote, ranks.rank(), context);
}

PackBuffer exchange_with(BootstrapCollective leaders, ContextId scope, int other, const PackBuffer& message) {
  const auto required = make_ref<Group>();
  required->append(leaders.group()->at(other));
  leaders.set_scope({scope, required});
  return leaders.exchange(other, message, other);
}

}  // namespace

// If a death keeps the leader from its next exchange, it sends the error in its place.
CommunicatorRef join_groups(BootstrapCollective& ranks, int leader, LeaderExchange send_and_receive,
                            Communicator& id_source, AddressBook& address_book) {
  bool is_other_leader_waiting = false;
  const auto exchange = [&](const PackBuffer& message) {
    is_other_leader_waiting = false;
    PackBuffer answer = send_and_receive(PackBuffer::wrap([&] { return message; })).unwrap();
    is_other_leader_waiting = !message.empty();
    return answer;
  };
  try {
    return join_in_steps(ranks, leader, exchange, id_source, address_book);
  } catch (const Error& error) {
    if (is_other_leader_waiting && error.is_recoverable())
      send_and_receive(PackBuffer::wrap([]() -> PackBuffer { throw; }));
    throw;
  }
}

CommunicatorRef create_inter(Communicator& local, int leader, FunctionRef<Communicator&()> peers,
                             int remote_leader, int tag, AddressBook& address_book) {
  check_leader("local", leader, local.size());
  const auto exchange = [&](const PackBuffer& message) {
    const Communicator& peer = peers();
    check_leader("remote", remote_leader, peer.size());
    const ContextId context = derive_context(peer.context, ContextPurpose::leaders, tag);
    return exchange_with({peer.endpoint, peer.group, peer.rank, context}, peer.context, remote_leader,
                         message);
  };
  BootstrapCollective ranks = local.next_bootstrap_collective();
  return join_groups(ranks, leader, exchange, local, address_book);
}

CommunicatorRef create_inter_from_groups(Communicator& self, const GroupAndLeader& local,
                                         const GroupAndLeader& remote, std::string_view tag,
                                         AddressBook& address_book) {
  Endpoint& endpoint = self.endpoint;
  const std::optional<int> rank = local.group->rank_of(endpoint.identity.self);
  if (!rank) fail(ErrorClass::group, "this process is not in the local group");
  check_leader("local", local.leader, local.group->size());

  local.group->forget_peers();
  const ContextId base = context_of_tag(tag);
  const auto exchange = [&](const PackBuffer& message) {
    check_leader("remote", remote.leader, remote.group->size());
    remote.group->forget_peers();
    const std::uint64_t pair = fingerprint(*local.group) + fingerprint(*remote.group);
    const ContextId context = derive_context(base, ContextPurpose::leaders, pair);
    return exchange_with({endpoint, remote.group, *rank, context}, context, remote.leader, message);
  };
  BootstrapCollective ranks(endpoint, local.group, *rank,
                            derive_context(base, ContextPurpose::bootstrap, fingerprint(*local.group)));
  return join_groups(ranks, local.leader, exchange, self, address_book);
}

}  // namespace weft
