#include "launcher/rank_file.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "launcher/cpu_domains.hpp"
#include "launcher/hosts.hpp"
#include "launcher/text_files.hpp"
#include "os/files.hpp"

namespace weft::launcher {
namespace {

// A comma also starts the cores of another socket, as in "0:0,1,1:0". CpuDomains wants a semicolon there.
std::string cpus_of_slot_list(std::string_view slots) {
  std::string cpus;
  for (const std::string_view piece : split(slots, ',')) {
    if (!cpus.empty())
      cpus += piece.substr(0, piece.find(';')).find(':') == std::string_view::npos ? ',' : ';';
    cpus += piece;
  }
  check_cpu_list(cpus);
  return cpus;
}

// `words` are "rank", "N=HOST", and keys.
std::pair<Size, RankEntry> parse_rank_line(const std::vector<std::string_view>& words) {
  const std::string_view assignment = words.size() > 1 ? words[1] : "";
  const Size rank = parse_integer(assignment.substr(0, assignment.find('='))).value_or(-1);
  const std::string_view host = text_after(assignment, '=');
  if (lower_case(words[0]) != "rank" || rank < 0 || rank >= most_ranks || host.empty())
    fail(ErrorClass::arg, "the line is not understood; write rank N=HOST slot=CORES");
  const bool is_relative = host.starts_with("+n") && parse_integer(host.substr(2)).value_or(-1) >= 0;
  RankEntry entry{is_relative ? std::string(host) : checked_host(host)};
  std::string slots;
  for (const std::string_view word : std::span(words).subspan(2)) {
    const std::string key = lower_case(word.substr(0, word.find('=')));
    if (slots.ends_with(',')) {
      slots += word;
    } else if (key == "slot" || key == "slots") {
      slots = text_after(word, '=');
      if (slots.empty()) fail(ErrorClass::arg, "slot= needs cores, as in slot=0-3 or slot=1:0-3");
    } else if (key == "username" || key == "user_name" || key == "user-name") {
      entry.host = checked_host(fmt::format("{}@{}", text_after(word, '='), entry.host));
    } else {
      fail(ErrorClass::arg, "'{:.40}' is not understood; write rank N=HOST slot=CORES", word);
    }
  }
  if (!slots.empty()) entry.cpus = cpus_of_slot_list(slots);
  return {rank, std::move(entry)};
}

}  // namespace

std::vector<RankEntry> parse_rank_file(std::string_view text, std::string_view file) {
  std::map<Size, RankEntry> by_rank;
  read_lines(text, file, [&](const std::vector<std::string_view>& words) {
    if (const auto [entry, is_new] = by_rank.insert(parse_rank_line(words)); !is_new)
      fail(ErrorClass::arg, "rank {} has a line already", entry->first);
  });
  std::vector<RankEntry> entries;
  for (auto& [rank, entry] : by_rank)
    if (rank == std::ssize(entries)) entries.push_back(std::move(entry));
  if (entries.empty() || entries.size() < by_rank.size())
    fail(ErrorClass::arg, "the rank file {} has no line for rank {}", file, entries.size());
  return entries;
}

std::vector<RankEntry> read_rank_file(const std::string& path) {
  const auto text = os::read_file(path);
  if (!text) fail_system("cannot read the rank file {}", path);
  return parse_rank_file(*text, path);
}

std::vector<RankEntry> parse_rank_map(std::string_view text) {
  std::string_view rest = text;
  if (rest.starts_with("(vector,") && rest.ends_with(')')) rest = rest.substr(8, rest.size() - 9);
  std::vector<RankEntry> entries;
  do {
    const bool is_block = rest.starts_with('(');
    const std::string_view item = rest.substr(is_block, rest.find(is_block ? ')' : ',') - is_block);
    rest.remove_prefix(std::min(rest.size(), item.size() + (is_block ? 3 : 1)));
    std::vector<Size> numbers;
    for (const std::string_view word : split(item, ',')) numbers.push_back(parse_integer(word).value_or(-1));
    if (!is_block) numbers.insert(numbers.end(), {1, 1});
    const auto is_bad = [](Size number) { return number < 0 || number > most_ranks; };
    if (numbers.size() != 3 || std::any_of(numbers.begin(), numbers.end(), is_bad) ||
        numbers[1] * numbers[2] == 0 || std::ssize(entries) + numbers[1] * numbers[2] > most_ranks)
      fail(ErrorClass::arg, "'{:.80}' is not a rank map, such as 0,0,1,1 or (0,2,2)", text);
    for (Size host = numbers[0]; host < numbers[0] + numbers[1]; ++host)
      entries.insert(entries.end(), numbers[2], {fmt::format("+n{}", host)});
  } while (!rest.empty());
  return entries;
}

}  // namespace weft::launcher
