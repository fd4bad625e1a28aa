// Colours and keys go up a tree, the root sorts them, and each subtree gets back only the groups that have
// a member in it. So a rank talks to log n others, and most never hold more than their own group, where an
// allgather would leave every rank with a table of the whole job to sort.
#include "comm/split.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "comm/bootstrap_collective.hpp"
#include "comm/contexts.hpp"

namespace weft {
namespace {

constexpr Size no_colour = -1;
constexpr int no_group = -1;

struct Wish {
  Size colour;
  int key;
  int rank;
};

// The new groups of a range of ranks.
struct Allotment {
  std::vector<int> group_index;  // for each rank
  std::vector<GroupRef> groups;
};

Allotment allot(const Group& everyone, PackBuffer gathered) {
  std::vector<Wish> wishes;
  while (!gathered.empty())
    if (const auto wish = gathered.take<Wish>(); wish.colour != no_colour) wishes.push_back(wish);
  std::sort(wishes.begin(), wishes.end(), [](const Wish& a, const Wish& b) {
    return std::tie(a.colour, a.key, a.rank) < std::tie(b.colour, b.key, b.rank);
  });

  Allotment allotment{std::vector<int>(everyone.size(), no_group), {}};
  for (auto wish = wishes.begin(); wish != wishes.end();) {
    auto group = make_ref<Group>();
    for (const Size colour = wish->colour; wish != wishes.end() && wish->colour == colour; ++wish) {
      group->append(everyone.at(wish->rank));
      allotment.group_index[wish->rank] = static_cast<int>(allotment.groups.size());
    }
    allotment.groups.emplace_back(group);
  }
  return allotment;
}

// A group is sent where its number first appears.
PackBuffer pack_share(const Allotment& allotment, int first, int count) {
  PackBuffer packed;
  std::map<int, int> renumbered{{no_group, no_group}};
  for (int i = first; i < first + count; ++i) {
    const int index = allotment.group_index[i];
    const auto [entry, is_new] = renumbered.emplace(index, static_cast<int>(renumbered.size()) - 1);
    packed.put(entry->second);
    if (is_new) packed.put_group(*allotment.groups[index]);
  }
  return packed;
}

Allotment unpack_share(PackBuffer packed) {
  Allotment allotment;
  while (!packed.empty()) {
    const int index = allotment.group_index.emplace_back(packed.take<int>());
    if (index == static_cast<int>(allotment.groups.size())) allotment.groups.push_back(packed.take_group());
  }
  return allotment;
}

GroupRef find_own_group(BootstrapCollective& collective, Size colour, int key) {
  const int rank = collective.rank();
  PackBuffer gathered = collective.gather(0, PackBuffer().put(Wish{colour, key, rank}));
  const Allotment allotment = rank == 0
                                  ? allot(*collective.group(), std::move(gathered))
                                  : unpack_share(collective.receive(BootstrapCollective::parent_of(rank)));
  collective.for_each_child(rank, [&](int child) {
    collective.send(child, pack_share(allotment, child - rank, collective.subtree_size(child)));
  });
  const int own = allotment.group_index.front();
  return own == no_group ? nullptr : allotment.groups[own];
}

}  // namespace

CommunicatorRef split(Communicator& parent, std::optional<Size> colour, int key) {
  BootstrapCollective collective = parent.next_bootstrap_collective();
  const ContextId family = parent.next_context();
  const GroupRef members = find_own_group(collective, colour.value_or(no_colour), key);
  if (!colour) return nullptr;

  const ContextId context = derive_context(family, static_cast<std::uint64_t>(*colour));
  if (!parent.is_inter()) return Communicator::among(parent.endpoint, members, context);
  const GroupRef remote = intersect(*members, *parent.group);
  if (remote->size() == 0) return nullptr;
  return Communicator::between(parent.endpoint, intersect(*members, *parent.local_group), remote, context);
}

}  // namespace weft
