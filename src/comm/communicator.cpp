#include "comm/communicator.hpp"

#include "coll/collectives.hpp"
#include "comm/bootstrap_collective.hpp"
#include "comm/contexts.hpp"
#include "comm/recovery/recovery.hpp"

namespace weft {

Communicator::Communicator(Endpoint& home, const Ref<const Group>& ranks, int own_rank, ContextId id)
    : Communicator(home, ranks, ranks, own_rank, id) {}

Communicator::Communicator(Endpoint& home, Ref<const Group> local, Ref<const Group> remote, int own_rank,
                           ContextId id)
    : Team(home, std::move(remote), own_rank, id), local_group(std::move(local)) {
  assert(local_group->at(rank) == home.identity.self);
  is_revoked = home.failures.any() && home.failures.closure_of(id, 0);
  if (home.identity.tolerates_faults) home.recovery->connect(*this);
  home.communicators.push_back(*this);
}

Communicator::~Communicator() {
  unlink();
  for (const Ref<CollectiveTeam>& team : collectives_)
    if (team) team->name_after(nullptr);
}

CommunicatorRef Communicator::among(Endpoint& home, const Ref<const Group>& ranks, ContextId id) {
  return between(home, ranks, ranks, id);
}

CommunicatorRef Communicator::between(Endpoint& home, Ref<const Group> local, Ref<const Group> remote,
                                      ContextId id) {
  const std::optional<int> own_rank = local->rank_of(home.identity.self);
  if (!own_rank) return nullptr;
  return make_ref<Communicator>(home, std::move(local), std::move(remote), *own_rank, id);
}

CommunicatorRef Communicator::duplicate() {
  auto copy = make_ref<Communicator>(endpoint, local_group, group, rank, next_context());
  copy->topology = topology;
  return copy;
}

CommunicatorRef Communicator::first_ranks(int count) {
  assert(!is_inter() && count <= size());
  const ContextId id = next_context();
  if (rank >= count) return nullptr;
  if (count == size()) return make_ref<Communicator>(endpoint, group, rank, id);
  auto first = make_ref<Group>();
  append_ranks(*first, *group, 0, 1, count);
  return make_ref<Communicator>(endpoint, first, rank, id);
}

// It counts as one of the blocking collectives, so that a failure ends these in their order.
BootstrapCollective Communicator::next_bootstrap_collective() {
  BootstrapCollective made(endpoint, members(), rank_among_members(), next_context());
  made.set_scope(collectives().scope, collectives().calls().begin({coll::Kind::constructor}).sequence);
  return made;
}

ContextId Communicator::unique_context() {
  return derive_context(derive_context(context, ContextPurpose::unique, endpoint.identity.self.key()),
                        unique_contexts_++);
}

void Communicator::synchronize() { coll::run(collectives(), coll::Barrier{coll::Kind::constructor}); }

RequestPtr Communicator::start_synchronize() {
  return coll::start(collectives(CollectiveMode::nonblocking), coll::Barrier{coll::Kind::constructor});
}

std::string Communicator::label() const {
  if (!name.empty()) return name;
  if (is_inter()) return fmt::format("an unnamed intercommunicator of {} and {} ranks", local_size(), size());
  return fmt::format("an unnamed communicator of {} rank{}", size(), size() == 1 ? "" : "s");
}

const CollectiveTeam* Communicator::collectives_with(ContextId id) const {
  for (const Ref<CollectiveTeam>& team : collectives_)
    if (team && team->context == id) return team.get();
  return nullptr;
}

CollectiveTeam& Communicator::make_collectives(CollectiveMode mode) {
  const ContextId id =
      derive_context(context, mode == CollectiveMode::blocking ? ContextPurpose::collectives
                                                               : ContextPurpose::nonblocking_collectives);
  Ref<CollectiveTeam>& team = collectives_[static_cast<int>(mode)];
  team = is_inter() ? make_ref<CollectiveTeam>(endpoint, local_group, group, rank, id)
                    : make_ref<CollectiveTeam>(endpoint, group, rank, id);
  team->name_after(this);
  return *team;
}

}  // namespace weft
