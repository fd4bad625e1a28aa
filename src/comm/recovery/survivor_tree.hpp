// One rank's neighbours in a tree over the living ranks of a group.
//
// In the full tree, each rank heads a range of ranks, whose rest is cut into equal ranges for its children. A
// rank's parent is its nearest living ancestor. Those that have none hang below the lowest living rank, which
// is the root. So a death changes only the edges around it, and ranks that know of the same deaths agree.
#pragma once

#include <algorithm>
#include <vector>

#include "base/checked.hpp"

namespace weft {

class SurvivorTree {
 public:
  static constexpr int fan_out = 4;

  // `dead` is in ascending order, and does not include `rank`.
  SurvivorTree(int rank, int size, const std::vector<int>& dead) {
    int root = 0, first = 0, end = size;
    while (root < std::ssize(dead) && dead[root] == root) ++root;
    if (rank != root) parent = root;
    while (first != rank) {
      if (!std::binary_search(dead.begin(), dead.end(), first)) parent = first;
      const int each = child_range(first, end);
      first = rank - (rank - first - 1) % each;
      end = std::min(end - first, each) + first;
    }
    add_children(rank, end, dead);
    if (rank == root && rank != 0) add_children(0, size, dead);
    std::erase(children, rank);
  }

  std::vector<int> neighbours() const {
    std::vector<int> all = children;
    if (parent >= 0) all.insert(all.begin(), parent);
    return all;
  }

  int parent = -1;
  std::vector<int> children;

 private:
  static int child_range(int first, int end) { return static_cast<int>(divide_up(end - first - 1, fan_out)); }

  void add_children(int first, int end, const std::vector<int>& dead) {
    const int each = child_range(first, end);
    for (int child = first + 1; child < end; child += std::min(each, end - child))
      if (std::binary_search(dead.begin(), dead.end(), child))
        add_children(child, child + std::min(each, end - child), dead);
      else
        children.push_back(child);
  }
};

}  // namespace weft
