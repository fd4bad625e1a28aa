#include "weft/stack_table.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "weft/stack_frames.hpp"

namespace weft::tool {
namespace {

struct StackNode {
  void add(const Frames& frames, const watch::RankSet& ranks_there) {
    StackNode* node = this;
    for (auto next = frames.rbegin(); next != frames.rend(); ++next) {
      const auto same = std::ranges::find(node->callees, next->text,
                                          [](const StackNode& callee) { return callee.frame.text; });
      node = same != node->callees.end() ? &*same : &node->callees.emplace_back(StackNode{*next});
      node->ranks.add(ranks_there);
    }
  }

  Frame frame;
  watch::RankSet ranks;
  std::vector<StackNode> callees;
};

struct TreeLine {
  std::string ranks;  // empty if they are those of the line before
  std::string text;
};

// A run of frames that the same ranks share gets at most `most_frames` lines, and is indented as one.
void add_tree_lines(std::vector<TreeLine>& lines, const StackNode& caller, std::size_t depth,
                    std::size_t most_frames) {
  for (const StackNode& first : caller.callees) {
    const StackNode* last = &first;
    Frames run{first.frame};
    for (; last->callees.size() == 1 && last->callees[0].ranks == first.ranks; run.push_back(last->frame))
      last = &last->callees[0];
    std::string ranks = first.ranks.words();
    for (const std::string& text : shortened(run, most_frames))
      lines.push_back({std::exchange(ranks, ""), std::string(2 * depth, ' ') + text});
    add_tree_lines(lines, *last, depth + 1, most_frames);
  }
}

}  // namespace

watch::ReportTable with_users_lines(const watch::ReportTable& table) {
  watch::ReportTable merged;
  for (watch::Row row : table.rows) {
    const bool is_in_call = !row.site.empty() && watch::innermost_site(row.stack) == row.site;
    row.site = users_line(frames_of(is_in_call ? row.stack : row.site));
    row.stack.clear();
    merged.add(row, SIZE_MAX);
  }
  return merged;
}

std::string stacks_as_text(const watch::ReportTable& table, std::size_t most_lines) {
  std::vector<watch::Row> rows = table.rows;
  std::erase_if(rows, [](const watch::Row& row) { return frames_of(row.stack).empty(); });
  const auto adds_nothing = [](const watch::Row& row) {
    return frames_of(row.stack).size() == 1 && watch::innermost_site(row.stack) == row.site;
  };
  if (most_lines < 4 || std::ranges::all_of(rows, adds_nothing)) return {};
  std::ranges::stable_sort(rows, {}, [](const watch::Row& row) { return row.ranks.first(); });
  StackNode root{};
  for (const watch::Row& row : rows) root.add(frames_of(row.stack), row.ranks);

  most_lines -= 2;
  std::vector<TreeLine> lines;
  for (std::size_t most_frames = most_lines; lines.empty() || (lines.size() > most_lines && most_frames >= 2);
       --most_frames) {
    lines.clear();
    add_tree_lines(lines, root, 0, most_frames);
  }
  if (lines.size() > most_lines) {
    lines.resize(most_lines);
    lines.back() = {"", "... and other stacks"};
  }
  std::size_t width = 0;
  for (const TreeLine& line : lines) width = std::max(width, line.ranks.size());
  std::string text = "\n\n  Call stacks, the outermost call first:";
  for (const TreeLine& line : lines) text += fmt::format("\n    {:{}}  {}", line.ranks, width, line.text);
  return text;
}

}  // namespace weft::tool
