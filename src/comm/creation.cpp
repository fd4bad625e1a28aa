#include "comm/creation.hpp"

#include "comm/contexts.hpp"
#include "p2p/endpoint.hpp"

namespace weft {
namespace {

void check_subset(const Group& members, const Communicator& parent) {
  const Group& all = *parent.local_group;
  const auto has_both_ends = [&](const Group::Run& run) {
    return all.rank_of(run.first) &&
           all.rank_of({run.first.job, run.first.rank + (run.count - 1) * run.stride});
  };
  const bool has_no_gaps = all.runs().size() == 1 && all.runs().front().stride == 1;
  if (&members == &all || (has_no_gaps && std::ranges::all_of(members.runs(), has_both_ends))) return;
  for (int rank = 0; rank < members.size(); ++rank)
    if (!all.rank_of(members.at(rank)))
      fail(ErrorClass::group, "rank {} of the group is not a member of {}", rank, parent.label());
}

// The same group and tag may be used many times, and nothing counts the uses, so the context id cannot be
// derived. Rank 0 picks a unique one and broadcasts it. Message order keeps successive calls apart.
CommunicatorRef create_among(Communicator& id_source, const GroupRef& members, ContextId base_context) {
  Endpoint& endpoint = id_source.endpoint;
  const std::optional<int> rank = members->rank_of(endpoint.identity.self);
  if (!rank) return nullptr;
  BootstrapCollective ranks(endpoint, members, *rank, derive_context(base_context, fingerprint(*members)));
  ranks.set_scope({id_source.context, members});
  ranks.gather(0, {});  // so that no member returns before all have called
  PackBuffer result = ranks.run_at_root(0, [&] { return PackBuffer().put(id_source.unique_context()); });
  return make_ref<Communicator>(endpoint, members, *rank, result.take<ContextId>());
}

}  // namespace

CommunicatorRef make_world(Endpoint& endpoint) {
  const ProcessId self = endpoint.identity.self;
  const ContextId context =
      derive_context(ContextId{}, ContextPurpose::world, static_cast<std::uint32_t>(self.job));
  auto world = make_ref<Communicator>(endpoint, endpoint.job_group(), self.rank, context);
  world->name = "MPI_COMM_WORLD";
  return world;
}

CommunicatorRef make_self(Endpoint& endpoint) {
  const ProcessId process = endpoint.identity.self;
  auto group = make_ref<Group>();
  group->append(process);
  auto self = make_ref<Communicator>(endpoint, group, 0,
                                     derive_context(ContextId{}, ContextPurpose::self, process.key()));
  self->name = "MPI_COMM_SELF";
  return self;
}

CommunicatorRef create(Communicator& parent, const GroupRef& members) {
  check_subset(*members, parent);
  if (parent.is_inter()) {
    // Neither group knows which members the other has chosen; split() finds that out.
    const std::optional<int> rank = members->rank_of(parent.endpoint.identity.self);
    return split(parent, rank ? std::optional<Size>(0) : std::nullopt, rank.value_or(0));
  }
  parent.synchronize();
  const ContextId base_context = parent.next_context();
  if (members->size() == 0) return nullptr;
  return Communicator::among(parent.endpoint, members, derive_context(base_context, members->at(0).key()));
}

CommunicatorRef create_in_group(Communicator& parent, const GroupRef& members, int tag) {
  check_subset(*members, parent);
  return create_among(parent, members, derive_context(parent.context, ContextPurpose::subgroup, tag));
}

CommunicatorRef create_from_group(Communicator& self, const GroupRef& members, std::string_view tag) {
  members->forget_peers();
  return create_among(self, members, context_of_tag(tag));
}

CommunicatorRef merge(Communicator& inter, bool high) {
  assert(inter.is_inter());
  // If both groups pass the same `high`, comes_first() decides the order.
  BootstrapCollective ranks = inter.next_bootstrap_collective();
  PackBuffer flags =
      ranks.broadcast(0, ranks.gather(0, inter.rank == 0 ? PackBuffer().put(high) : PackBuffer()));
  const bool first_is_high = flags.take<bool>();
  const bool second_is_high = flags.take<bool>();
  const bool swapped = first_is_high && !second_is_high;
  const GroupRef members = inter.comes_first() != swapped ? concatenate(*inter.local_group, *inter.group)
                                                          : concatenate(*inter.group, *inter.local_group);
  return Communicator::among(inter.endpoint, members, inter.next_context());
}

}  // namespace weft
