// Colours and keys are gathered along a tree, the root sorts them, and each subtree gets back only the groups
// that have a member in it. A rank thus talks to log n others, and most ranks hold only their own group. With
// an allgather, every rank would hold and sort a table of the whole communicator.
#include <map>

#include "comm/creation.hpp"

namespace weft {
namespace {

constexpr Size no_colour = -1;
constexpr int no_group = -1;

struct SplitEntry {
  Size colour;
  int key;
  int rank;
  auto operator<=>(const SplitEntry&) const = default;
};

// The new groups of the ranks of one subtree.
struct Assignment {
  std::vector<int> group_index;  // for each rank, an index into `groups`, or no_group
  std::vector<GroupRef> groups;
};

Assignment assign_groups(const Group& everyone, PackBuffer gathered) {
  std::vector<SplitEntry> entries;
  while (!gathered.empty())
    if (const auto entry = gathered.take<SplitEntry>(); entry.colour != no_colour) entries.push_back(entry);
  std::sort(entries.begin(), entries.end());

  Assignment assignment{std::vector<int>(everyone.size(), no_group), {}};
  for (auto entry = entries.begin(); entry != entries.end();) {
    auto group = make_ref<Group>();
    for (const Size colour = entry->colour; entry != entries.end() && entry->colour == colour; ++entry) {
      group->append(everyone.at(entry->rank));
      assignment.group_index[entry->rank] = static_cast<int>(assignment.groups.size());
    }
    assignment.groups.emplace_back(group);
  }
  return assignment;
}

// Packs each rank's group index. A group's members follow the first use of its index.
PackBuffer pack_subtree(const Assignment& assignment, int first, int count) {
  assert(first + count <= std::ssize(assignment.group_index));
  PackBuffer message;
  std::map<int, int> renumbered{{no_group, no_group}};
  for (int i = first; i < first + count; ++i) {
    const int index = assignment.group_index[i];
    const auto [entry, is_new] = renumbered.emplace(index, static_cast<int>(renumbered.size()) - 1);
    message.put(entry->second);
    if (is_new) message.put_group(*assignment.groups[index]);
  }
  return message;
}

Assignment unpack_subtree(PackBuffer message) {
  Assignment assignment;
  while (!message.empty()) {
    const int index = assignment.group_index.emplace_back(message.take<int>());
    if (index == static_cast<int>(assignment.groups.size()))
      assignment.groups.push_back(message.take_group());
  }
  return assignment;
}

GroupRef find_own_group(BootstrapCollective& tree, Size colour, int key) {
  const int rank = tree.rank();
  PackBuffer gathered = tree.gather(0, PackBuffer().put(SplitEntry{colour, key, rank}));
  const Assignment assignment = rank == 0
                                    ? assign_groups(*tree.group(), std::move(gathered))
                                    : unpack_subtree(tree.receive(BootstrapCollective::parent_of(rank)));
  tree.for_each_child(rank, [&](int child) {
    tree.send(child, pack_subtree(assignment, child - rank, tree.subtree_size(child)));
  });
  const int own = assignment.group_index.front();
  return own == no_group ? nullptr : assignment.groups[own];
}

}  // namespace

CommunicatorRef split(Communicator& parent, std::optional<Size> colour, int key) {
  BootstrapCollective tree = parent.next_bootstrap_collective();
  const ContextId base_context = parent.next_context();
  const GroupRef members = find_own_group(tree, colour.value_or(no_colour), key);
  if (!colour) return nullptr;

  const ContextId context = derive_context(base_context, static_cast<std::uint64_t>(*colour));
  if (!parent.is_inter()) return Communicator::among(parent.endpoint, members, context);
  const GroupRef remote = intersect(*members, *parent.group);
  if (remote->size() == 0) return nullptr;
  return Communicator::between(parent.endpoint, intersect(*members, *parent.local_group), remote, context);
}

}  // namespace weft
