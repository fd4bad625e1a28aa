#include "bootstrap/placement.hpp"

#include <algorithm>
#include <cassert>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"

namespace weft {
namespace {

Size ranks_in(const Placement::Block& block) { return Size{block.nodes} * block.ranks_each; }

// How many of the first `limit` ranks of one pass through `blocks` are on `node`.
int count_in_period(const std::vector<Placement::Block>& blocks, Size limit, int node) {
  Size count = 0;
  for (const Placement::Block& block : blocks) {
    if (const Size offset = node - block.first_node; offset >= 0 && offset < block.nodes)
      count += std::clamp<Size>(limit - offset * block.ranks_each, 0, block.ranks_each);
    limit -= ranks_in(block);
  }
  return static_cast<int>(count);
}

// The length of the shortest prefix that, repeated, gives `nodes`. This is Knuth's prefix function.
std::size_t shortest_period(const std::vector<int>& nodes) {
  assert(!nodes.empty());
  std::vector<std::size_t> border(nodes.size());
  for (std::size_t i = 1, length = 0; i < nodes.size(); ++i) {
    while (length > 0 && nodes[i] != nodes[length]) length = border[length - 1];
    if (nodes[i] == nodes[length]) ++length;
    border[i] = length;
  }
  return nodes.size() - border.back();
}

std::optional<Placement::Block> parse_block(int ranks, std::string_view text) {
  const auto fields = split(text.substr(0, text.find(')')), ',');
  if (fields.size() != 3 || text.find(')') == std::string_view::npos) return std::nullopt;
  const Size first = parse_integer(fields[0]).value_or(-1);
  const Size nodes = parse_integer(fields[1]).value_or(0);
  const Size each = parse_integer(fields[2]).value_or(0);
  if (first < 0 || first >= ranks || nodes < 1 || each < 1) return std::nullopt;
  return Placement::Block{static_cast<int>(first), static_cast<int>(std::min(nodes, ranks - first)),
                          static_cast<int>(std::min<Size>(each, ranks))};
}

}  // namespace

Placement::Placement(int ranks, std::vector<Block> blocks) : ranks_(ranks), blocks_(std::move(blocks)) {
  // Blocks and nodes after the last rank are dropped, so that every node has a rank.
  std::size_t used = 0;
  for (; used < blocks_.size() && period_ < ranks_; ++used) {
    Block& block = blocks_[used];
    block.nodes =
        static_cast<int>(std::min<Size>(block.nodes, divide_up(ranks_ - period_, block.ranks_each)));
    period_ = static_cast<int>(std::min<Size>(ranks_, period_ + ranks_in(block)));
  }
  blocks_.resize(used);
  if (node_count() == 1) {
    blocks_ = {{0, 1, ranks_}};
    period_ = ranks_;
  }
}

Placement Placement::of_nodes(const std::vector<int>& nodes) {
  std::vector<Block> blocks;
  const std::size_t period = shortest_period(nodes);
  for (std::size_t start = 0, end = 0; start < period; start = end) {
    while (end < period && nodes[end] == nodes[start]) ++end;
    const int run = static_cast<int>(end - start);
    if (!blocks.empty() && blocks.back().ranks_each == run &&
        blocks.back().first_node + blocks.back().nodes == nodes[start])
      ++blocks.back().nodes;
    else
      blocks.push_back({nodes[start], 1, run});
  }
  return {static_cast<int>(nodes.size()), std::move(blocks)};
}

Placement Placement::of_hosts(int ranks, FunctionRef<std::string(int)> host_of) {
  std::map<std::string, int> numbers;
  std::vector<int> nodes(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    nodes[rank] = numbers.emplace(host_of(rank), static_cast<int>(numbers.size())).first->second;
  return of_nodes(nodes);
}

std::optional<Placement> Placement::parse(int ranks, std::string_view text) {
  constexpr std::string_view opening = "(vector,";
  if (!text.starts_with(opening)) return std::nullopt;
  std::vector<Block> blocks;
  Size placed = 0;
  for (const std::string_view piece : split(text.substr(opening.size()), '(')) {
    const auto block = parse_block(ranks, piece);
    if (!block) return std::nullopt;
    blocks.push_back(*block);
    if ((placed += ranks_in(*block)) >= ranks) break;
  }
  if (blocks.empty()) return std::nullopt;
  return Placement(ranks, std::move(blocks));
}

std::string Placement::text() const {
  std::string text = "(vector";
  for (const Block& block : blocks_)
    text += fmt::format(",({},{},{})", block.first_node, block.nodes, block.ranks_each);
  return text + ")";
}

int Placement::node_count() const {
  int count = 0;
  for (const Block& block : blocks_) count = std::max(count, block.first_node + block.nodes);
  return count;
}

int Placement::node_of(int rank) const {
  assert(rank >= 0 && period_ > 0);
  Size offset = rank % period_;
  auto block = blocks_.begin();
  for (; offset >= ranks_in(*block); ++block) offset -= ranks_in(*block);
  return block->first_node + static_cast<int>(offset) / block->ranks_each;
}

int Placement::count_below(int limit, int node) const {
  return limit / period_ * count_in_period(blocks_, period_, node) +
         count_in_period(blocks_, limit % period_, node);
}

int Placement::rank_at(int node, int local_index) const {
  const int per_period = count_in_period(blocks_, period_, node);
  Size rank = Size{local_index} / per_period * period_;
  int skipped = local_index % per_period;
  for (const Block& block : blocks_) {
    if (const Size offset = node - block.first_node; offset >= 0 && offset < block.nodes) {
      if (skipped < block.ranks_each) return static_cast<int>(rank + offset * block.ranks_each + skipped);
      skipped -= block.ranks_each;
    }
    rank += ranks_in(block);
  }
  fail(ErrorClass::intern, "node {} has no rank number {}", node, local_index);
}

}  // namespace weft
