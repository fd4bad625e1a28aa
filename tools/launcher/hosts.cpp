#include "launcher/hosts.hpp"

#include <algorithm>
#include <cctype>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "launcher/text_files.hpp"
#include "os/files.hpp"

namespace weft::launcher {
namespace {

constexpr std::size_t most_hosts = 1 << 20;
constexpr std::size_t longest_host_name = 255;
constexpr auto absent = std::string_view::npos;

[[noreturn]] void reject_pattern(std::string_view pattern) {
  fail(ErrorClass::arg, "'{:.80}' is not a list of at most {} hosts, such as n[01-16,20]", pattern,
       most_hosts);
}

// Appends each number of `ranges`, such as "01-03,7", to each of `stems`.
std::vector<std::string> append_numbers(const std::vector<std::string>& stems, std::string_view ranges) {
  std::vector<std::string> names;
  for (const std::string& stem : stems) {
    for (const std::string_view range : split(ranges, ',')) {
      const std::string_view low = range.substr(0, range.find('-'));
      const auto first = parse_integer(low), last = parse_integer(range.substr(range.find('-') + 1));
      if (!first || !last || *last < *first || low.size() > 18 || stem.size() > longest_host_name ||
          names.size() + (*last - *first) >= most_hosts)
        reject_pattern(ranges);
      for (Size number = *first; number <= *last; ++number)
        names.push_back(fmt::format("{}{:0{}}", stem, number, low.size()));
    }
  }
  return names;
}

int parse_slots_or_cores(std::string_view text) {
  return text == "*" || text == "auto" ? HostEntry::one_for_each_core : parse_slots(text);
}

HostEntry parse_relative_name(std::string_view word) {
  const std::string name = lower_case(word.substr(0, word.find(':')));
  const std::string_view count = text_after(word, ':');
  if (name == "+e") return {count.empty() ? name : fmt::format("+e:{}", parse_slots(count))};
  if (!name.starts_with("+n") || parse_integer(name.substr(2)).value_or(-1) < 0)
    fail(ErrorClass::arg, "'{:.80}' is not a relative host name, such as +n0, +e or +e:2", word);
  return {name, count.empty() ? HostEntry::unstated : parse_slots(count)};
}

// "host", "host:4", "n[1-3]:4", or mpirun_rsh's "host:4:ADAPTER". An IPv6 address stands alone, or in
// brackets before a count.
HostList parse_host_word(std::string_view word, std::vector<std::string>& ignored) {
  if (word.starts_with('+')) return {parse_relative_name(word)};
  if (word.starts_with('^')) return {{'^' + checked_host(word.substr(1))}};
  if (const std::size_t closing = word.find(']'); word.starts_with('[') && closing != absent) {
    const std::string_view rest = word.substr(closing + 1);
    return {{checked_host(word.substr(1, closing - 1)),
             rest.empty() ? HostEntry::unstated : parse_slots_or_cores(text_after(rest, ':'))}};
  }
  if (word.find("::") != absent || std::count(word.begin(), word.end(), ':') == 7)
    return {{checked_host(word)}};

  const std::size_t colon = word.find(':');
  const std::string_view rest = text_after(word, ':');
  const int slots =
      colon == absent ? HostEntry::unstated : parse_slots_or_cores(rest.substr(0, rest.find(':')));
  if (rest.find(':') != absent) ignored.emplace_back("HOST:SLOTS:ADAPTER");
  HostList hosts;
  for (std::string& host : expand_host_pattern(word.substr(0, colon)))
    hosts.push_back({std::move(host), slots});
  return hosts;
}

void apply_host_key(HostEntry& entry, std::string_view word, std::vector<std::string>& ignored) {
  std::string key = lower_case(word.substr(0, word.find('=')));
  std::replace(key.begin(), key.end(), '-', '_');
  const std::string_view value = text_after(word, '=');
  const auto is_one_of = [&](std::string_view names) {
    const auto keys = split(names, ' ');
    return word.find('=') != absent && std::count(keys.begin(), keys.end(), key) > 0;
  };
  if (is_one_of("slots cpu count np")) {
    entry.slots = parse_slots_or_cores(value);
  } else if (is_one_of("max_slots slots_max max_cpu cpu_max max_count count_max")) {
    entry.most_slots = parse_slots(value);
  } else if (is_one_of("user username user_name")) {
    entry.host = checked_host(fmt::format("{}@{}", value, entry.host));
  } else if (is_one_of("port")) {
    entry.port = static_cast<int>(std::clamp<Size>(parse_integer(value).value_or(0), 0, 65536));
    if (entry.port == 0 || entry.port > 65535) fail(ErrorClass::arg, "'{:.40}' is not a port", value);
  } else if (is_one_of("binding ifhn boards sockets sockets_per_board cores cores_per_socket")) {
    ignored.push_back(key + '=');
  } else {
    fail(ErrorClass::arg, "'{:.40}' is not understood; write HOST, HOST:SLOTS or HOST slots=SLOTS", word);
  }
}

// A number after the name is Grid Engine's form, "HOST SLOTS QUEUE PROCESSORS".
void apply_host_keys(HostEntry& entry, std::span<const std::string_view> words,
                     std::vector<std::string>& ignored) {
  if (!words.empty() && parse_integer(words[0]) && entry.slots == HostEntry::unstated) {
    entry.slots = parse_slots(words[0]);
    const bool has_queue = words.size() > 1 && words[1].find('=') == absent && words[1].find('@') != absent;
    words = words.subspan(has_queue ? words.size() : 1);
  }
  for (const std::string_view word : words) apply_host_key(entry, word, ignored);
  if (entry.slots > entry.most_slots)
    fail(ErrorClass::arg, "{} has {} slots, but max_slots is {}", entry.host, entry.slots, entry.most_slots);
  if (entry.slots == HostEntry::unstated && entry.most_slots < most_ranks) entry.slots = entry.most_slots;
}

std::string_view first_label(std::string_view host) { return host.substr(0, host.find('.')); }

}  // namespace

std::string checked_host(std::string_view name) {
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) || std::string_view("._-@:%").find(static_cast<char>(letter)) != absent;
  };
  if (name.empty() || name.size() > longest_host_name || name.starts_with('-') ||
      !std::all_of(name.begin(), name.end(), is_allowed))
    fail(ErrorClass::arg, "'{:.80}' is not a host name", name);
  return std::string(name);
}

int parse_slots(std::string_view text) {
  const auto slots = parse_integer(text);
  if (!slots || *slots < 0 || *slots > most_ranks)
    fail(ErrorClass::arg, "the number of slots is '{:.40}', but must be from 0 to {}", text, most_ranks);
  return static_cast<int>(*slots);
}

void append_hosts(HostList& hosts, const HostList& more) {
  if (hosts.size() + more.size() > most_hosts) fail(ErrorClass::arg, "there are over {} hosts", most_hosts);
  hosts.insert(hosts.end(), more.begin(), more.end());
}

HostList parse_host_list(std::string_view text) {
  // The commas between hosts become newlines, so that those inside brackets stay.
  std::string separated(text);
  bool in_brackets = false;
  for (char& letter : separated) {
    if (letter == '[' || letter == ']') in_brackets = letter == '[';
    if (letter == ',' && !in_brackets) letter = '\n';
  }
  HostList hosts;
  std::vector<std::string> ignored;
  for (const std::string_view word : split(separated, '\n'))
    append_hosts(hosts, parse_host_word(word, ignored));
  if (hosts.empty()) fail(ErrorClass::arg, "the list of hosts is empty");
  if (!ignored.empty()) fail(ErrorClass::arg, "'{:.80}' is not a list of HOST or HOST:SLOTS", text);
  return hosts;
}

HostList parse_host_file(std::string_view text, std::string_view file, std::vector<std::string>& ignored,
                         bool may_be_empty) {
  HostList hosts;
  read_lines(text, file, [&](const std::vector<std::string_view>& words) {
    HostList named = parse_host_word(words[0], ignored);
    for (HostEntry& entry : named) apply_host_keys(entry, std::span(words).subspan(1), ignored);
    append_hosts(hosts, named);
  });
  if (hosts.empty() && !may_be_empty) fail(ErrorClass::arg, "the host file {} names no host", file);
  return hosts;
}

HostList read_host_file(const std::string& path, std::vector<std::string>& ignored, bool may_be_empty) {
  const auto text = os::read_file(path);
  if (!text) fail_system("cannot read the host file {}", path);
  return parse_host_file(*text, path, ignored, may_be_empty);
}

std::vector<std::string> expand_host_pattern(std::string_view pattern) {
  std::vector<std::string> hosts, stems{""};
  for (std::string_view rest = pattern;;) {
    const std::string_view literal = rest.substr(0, rest.find_first_of(",["));
    if (literal.size() > longest_host_name) reject_pattern(pattern);
    for (std::string& stem : stems) stem += literal;
    rest.remove_prefix(literal.size());
    if (rest.starts_with('[')) {
      const std::size_t closing = rest.find(']');
      if (closing == absent) reject_pattern(pattern);
      stems = append_numbers(stems, rest.substr(1, closing - 1));
      rest.remove_prefix(closing + 1);
      continue;
    }
    if (stems.empty() || hosts.size() + stems.size() > most_hosts) reject_pattern(pattern);
    for (const std::string& stem : stems) hosts.push_back(checked_host(stem));
    if (rest.empty()) return hosts;
    stems = {""};
    rest.remove_prefix(1);
  }
}

Size slots_of(const HostList& hosts) {
  Size total = 0;
  for (const HostEntry& entry : hosts) total += entry.slots;
  return total;
}

HostList merged(const HostList& hosts) {
  HostList unique;
  std::map<std::string_view, std::size_t> index_of;
  for (const HostEntry& entry : hosts) {
    const auto [index, is_new] = index_of.emplace(entry.host, unique.size());
    HostEntry& first = is_new ? unique.emplace_back(entry) : unique[index->second];
    if (is_new) continue;
    first.slots = std::min(first.slots + entry.slots, most_ranks);
    first.most_slots = std::min(first.most_slots + entry.most_slots, most_ranks);
  }
  return unique;
}

bool is_same_host(std::string_view one, std::string_view other) {
  return one == other || one == first_label(other) || first_label(one) == other;
}

bool is_loopback_name(std::string_view name) {
  return name == "localhost" || name == "127.0.0.1" || name == "::1";
}

std::string_view without_user(std::string_view host) { return host.substr(host.rfind('@') + 1); }

HostIndex::HostIndex(const HostList& hosts) {
  for (const HostEntry& entry : merged(hosts))
    by_first_label_.emplace(first_label(without_user(entry.host)), entry);
}

const HostEntry* HostIndex::find(std::string_view host) const {
  const HostEntry* similar = nullptr;
  const std::string_view name = without_user(host);
  for (auto [found, end] = by_first_label_.equal_range(first_label(name)); found != end; ++found) {
    const HostEntry& entry = found->second;
    if (entry.host == host) return &entry;
    if (!similar && is_same_host(without_user(entry.host), name)) similar = &entry;
  }
  return similar;
}

void adopt_login(HostEntry& picked, const HostEntry& listed) {
  if (picked.port == 0) picked.port = listed.port;
  if (picked.host.find('@') == absent && listed.host.find('@') != absent) picked.host = listed.host;
}

}  // namespace weft::launcher
