#include "coll/shared/tree.hpp"

namespace weft::coll {

NodeTree::NodeTree(std::span<const CpuPlace> places, int fan_in, int own_rank)
    : rank_(own_rank), order_(static_cast<int>(places.size())) {
  assert(fan_in >= 2);
  for (const CpuPlace& place : places)
    firsts_.push_back(
        {static_cast<int>(std::ranges::find(places, place.socket, &CpuPlace::socket) - places.begin()),
         static_cast<int>(std::ranges::find(places, place) - places.begin())});
  subtrees_.push_back({0, static_cast<int>(places.size()), 0});
  for (int parent = 0; parent < std::ssize(subtrees_); ++parent) add_children(parent, fan_in);
  for (const Subtree& subtree : subtrees_)
    if (subtree.has(rank_)) path_.insert(path_.begin(), &subtree);
  // A rank must not run out of memory in the middle of a step.
  leaders_.reserve(places.size());
  readers_.reserve(places.size());
}

// 0 for one rank, 1 within an L3 domain, 2 within a socket, and otherwise 3.
int NodeTree::spread(const Subtree& ranks) const {
  const CpuPlace& first = firsts_[ranks.first];
  int widest = 0;
  for (int rank = ranks.first + 1; rank < ranks.end; ++rank)
    widest = std::max(widest, firsts_[rank].socket != first.socket ? 3
                              : firsts_[rank].l3 != first.l3       ? 2
                                                                   : 1);
  return widest;
}

// Halves the parts that are spread as widely as the parent, the largest first. A part that is closer together
// stays whole, so that only its result travels the longer way.
void NodeTree::add_children(int parent, int fan_in) {
  const Subtree whole = subtrees_[parent];
  const int widest = spread(whole);
  if (widest == 0) return;
  const auto need = [&](const Subtree& part) { return spread(part) == widest ? part.end - part.first : 0; };
  std::vector<Subtree> parts{{whole.first, whole.end, whole.depth + 1}};
  while (std::ssize(parts) < fan_in) {
    const auto part = std::ranges::max_element(parts, {}, need);
    if (need(*part) == 0) break;
    const Subtree right{middle(part->first, part->end), part->end, part->depth};
    part->end = right.first;
    parts.insert(part + 1, right);
  }
  subtrees_[parent].first_child = static_cast<int>(subtrees_.size());
  subtrees_[parent].child_count = static_cast<int>(parts.size());
  subtrees_.insert(subtrees_.end(), parts.begin(), parts.end());
}

int NodeTree::middle(int first, int end) const {
  return end - first == 2 ? first + 1 : order_.real_rank((order_.of(first) + order_.of(end - 1) + 1) / 2);
}

std::span<const Subtree* const> NodeTree::led_subtrees(int root) const {
  const auto is_led = [&](const Subtree* subtree) { return subtree->leader(root) == rank_; };
  return path().subspan(1, std::ranges::count_if(path_, is_led) - 1);
}

std::span<const int> NodeTree::other_leaders(const Subtree& parent, int root) {
  leaders_.clear();
  for (const Subtree& child : children(parent))
    if (!child.has(rank_)) leaders_.push_back(child.leader(root));
  return leaders_;
}

int NodeTree::source_of(int rank, int root) const {
  const CpuPlace& first = firsts_[rank];
  if (first.l3 == firsts_[root].l3) return root;
  if (first.l3 != rank) return first.l3;
  return first.socket == rank || first.socket == firsts_[root].socket ? root : first.socket;
}

std::span<const int> NodeTree::readers(int root) {
  readers_.clear();
  for (int rank = 0; rank < std::ssize(firsts_); ++rank)
    if (rank != root && source_of(rank, root) == rank_) readers_.push_back(rank);
  return readers_;
}

}  // namespace weft::coll
