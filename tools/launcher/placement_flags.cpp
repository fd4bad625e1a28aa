#include "launcher/placement_flags.hpp"

#include <algorithm>

#include "launcher/cpu_domains.hpp"
#include "launcher/text_files.hpp"

namespace weft::launcher {
namespace {

// The level that `word` names in any launcher's spelling, or "node" for the whole host. Empty if it names
// none.
std::string level_named(std::string_view word) {
  for (const std::string_view whole : {"node", "board", "machine"})
    if (word == whole) return "node";
  if (word == "package" || word == "sock") return "socket";
  if (word == "hwt" || word == "thread") return "hwthread";
  if (word == "cache") return "l3cache";
  for (const char size : {'1', '2', '3'})
    if (word == fmt::format("cache{}", size) ||
        (word.starts_with(std::string{'l', size}) && (word.size() == 2 || word.ends_with("cache"))))
      return fmt::format("l{}cache", size);
  for (const std::string_view level : {"hwthread", "core", "numa", "socket"})
    if (word == level) return std::string(word);
  return "";
}

// Hydra and Open MPI also place ranks near devices, and Hydra knows caches that Weft does not.
bool names_a_device(std::string_view word) {
  for (const std::string_view kind :
       {"pci", "gpu", "ib", "en", "eth", "hfi", "hsn", "dist", "distance", "l4", "l5"})
    if (word.starts_with(kind) &&
        (word.size() == kind.size() || word.ends_with("cache") || parse_integer(word.substr(kind.size()))))
      return true;
  return false;
}

[[noreturn]] void reject_level(const OptionParser& parser, std::string_view word, std::string_view others) {
  fail(ErrorClass::arg,
       "{} does not take '{}'; it knows hwthread, core, l1cache to l3cache, numa, socket, {}", parser.flag,
       word, others);
}

int width_in(const OptionParser& parser, std::string_view count) {
  return std::min(parser.count_in(count), most_cpus);
}

// Each of `lists` is for one local rank, and counts CPUs as the kernel does.
void bind_to_cpus(OptionParser& parser, std::vector<std::string> lists, bool repeat) {
  if (lists.empty()) fail(ErrorClass::arg, "{} names no CPU", parser.flag);
  for (const std::string& list : lists) parse_numbers(list, most_cpus);
  Binding& binding = parser.binding();
  binding.to = "list";
  binding.list_level = "cpu";
  binding.lists = std::move(lists);
  binding.lists_repeat = repeat;
  binding.request = parser.as_given();
}

std::vector<std::string> pieces_of(std::string_view text, char separator) {
  const auto pieces = split(text, separator);
  return {pieces.begin(), pieces.end()};
}

std::vector<std::string> each_number_of(std::string_view list) {
  std::vector<std::string> numbers;
  for (const int number : parse_numbers(list, most_cpus)) numbers.push_back(std::to_string(number));
  return numbers;
}

// Hydra's "0+2,1+3".
void bind_as_user_says(OptionParser& parser, std::string_view text) {
  std::vector<std::string> lists = pieces_of(text, ',');
  for (std::string& list : lists) std::replace(list.begin(), list.end(), '+', ',');
  bind_to_cpus(parser, std::move(lists), /*repeat=*/false);
}

// Intel MPI's hexadecimal mask.
std::string cpus_in_mask(const OptionParser& parser, std::string_view mask) {
  if (mask.starts_with("0x")) mask.remove_prefix(2);
  os::CpuSet cpus;
  for (std::size_t digit = 0; digit < mask.size(); ++digit) {
    const std::size_t bits = std::string_view("0123456789abcdef").find(mask[mask.size() - 1 - digit]);
    if (bits == std::string_view::npos || digit >= most_cpus / 4)
      fail(ErrorClass::arg, "{}: '{:.80}' is not a hexadecimal mask of CPUs", parser.flag, mask);
    for (int bit = 0; bit < 4; ++bit)
      if (bits >> bit & 1) cpus.add(static_cast<int>(4 * digit) + bit);
  }
  return cpus.list();
}

// As Intel MPI does by default, the sockets get equal blocks of ranks.
void bind_as_intel(OptionParser& parser, std::string to, int width) {
  Binding& binding = parser.binding();
  if (to == "cell" || to == "core" || to == "hwthread") binding.spread_over = "socket";
  binding.to = std::move(to);
  binding.width = width;
  binding.request = parser.as_given();
  parser.is_ranked_by_domain = false;
}

void apply_intel_order(OptionParser& parser, std::string_view order) {
  if (order == "scatter")
    parser.is_ranked_by_domain = true;
  else if (order == "compact" || order == "range")
    parser.binding().spread_over.clear();
  else if (order != "bunch" && order != "spread")
    fail(ErrorClass::arg, "{} has '{}', but the order must be bunch, compact, range, scatter or spread",
         parser.flag, order);
}

void use_rank_file(OptionParser& parser, const std::string& path) {
  parser.mapping().ranks = read_rank_file(path);
  parser.mapping().ranks_origin = parser.as_given();
  parser.mapping().is_given = true;
}

// Applies a qualifier of --map-by. False if `word` is none.
bool apply_qualifier(OptionParser& parser, std::string_view word) {
  if (word.starts_with("pe="))
    set_cpus_per_rank(parser, text_after(word, '='));
  else if (word.starts_with("pe-list="))
    set_cpu_list(parser, text_after(word, '='));
  else if (word == "ordered")
    parser.is_cpu_list_ordered = true;
  else if (word == "span")
    parser.mapping().spans = true;
  else if (word == "nolocal")
    parser.mapping().skips_this_host = true;
  else if (word == "hwtcpus" || word == "corecpus")
    parser.binding().unit = word == "hwtcpus" ? "hwthread" : "core";
  else if (word == "oversubscribe" || word == "nooversubscribe")
    parser.mapping().refuses_oversubscription = word == "nooversubscribe";
  else
    return word == "inherit" || word == "noinherit";
  return true;
}

}  // namespace

void set_cpus_per_rank(OptionParser& parser, std::string_view count) {
  parser.options.cpus_per_rank = width_in(parser, count);
  parser.binding().request = parser.as_given();
}

void set_cpu_list(OptionParser& parser, std::string_view list) {
  const std::vector<int> cores = parse_numbers(list, most_cpus);
  parser.options.listed_cores = {cores.begin(), cores.end()};
  parser.cpu_list = list;
  parser.binding().restriction = parser.as_given();
}

// "core", Hydra's "core:2" and "user:1,0", or Open MPI's "core:overload-allowed" and "cpu-list:ordered".
void apply_binding(OptionParser& parser, std::string_view text, const std::string& request) {
  const std::string lower = lower_case(text), kind = lower.substr(0, lower.find(':'));
  if (names_a_device(kind)) return parser.ignore(request);
  if (kind == "user") return bind_as_user_says(parser, text_after(lower, ':'));
  Binding& binding = parser.binding();
  const std::string level = level_named(kind);
  if (kind == "none" || kind == "slot" || level == "node")
    binding.to = "none";
  else if (kind == "auto" || kind == "cpu-list" || kind == "cpulist" || kind.empty())
    binding.to = "auto";
  else if (kind == "rr" || !level.empty())
    binding.to = kind == "rr" ? "cpu" : level;
  else
    reject_level(parser, kind, "none, and user:CPUS");
  if (parser.options.cpus_per_rank == 0) binding.request = request;

  for (const std::string& qualifier : pieces_of(text_after(lower, ':'), ':')) {
    for (const std::string_view word : split(qualifier, ',')) {
      if (parse_integer(word))
        binding.width = width_in(parser, word);
      else if (word == "ordered")
        parser.is_cpu_list_ordered = true;
      else if (word.starts_with("overload"))
        binding.may_overload = 1;
      else if (word == "report")
        parser.plan().reports_bindings = 1;
      else if (word != "if-supported" && word != "no-overload")
        parser.ignore(fmt::format("{} :{}", parser.flag, word));
    }
  }
}

void read_binding(OptionParser& parser) {
  const std::string text = parser.value();
  apply_binding(parser, text, parser.as_given());
}

void set_ranks_per_domain(OptionParser& parser, int ranks, std::string_view level) {
  Size domains = 1;
  if (level != "node") {
    parser.binding().spread_over = level;
    parser.has_ranks_per_domain = true;
    domains = CpuDomains().count(level);
  }
  parser.mapping().ranks_per_node = static_cast<int>(std::min<Size>(ranks * domains, most_ranks));
  parser.mapping().is_given = true;
}

// "node", "socket:PE=4", "ppr:2:node", "rankfile:file=PATH", Hydra's "core:2" and the like.
void apply_mapping(OptionParser& parser, std::string_view text) {
  Mapping& mapping = parser.mapping();
  mapping.is_given = true;
  const auto typed = split(text, ':');
  std::string file;
  bool has_rank_file = false;
  std::vector<std::string> words;
  for (const std::string_view piece : typed) {
    const std::string lower = lower_case(piece);
    if (lower.starts_with("file="))
      file = text_after(piece, '=');
    else if (lower.starts_with("pe-list="))
      words.push_back(lower);
    else  // Open MPI 4 has commas between qualifiers
      for (const std::string_view word : split(lower, ',')) words.emplace_back(word);
  }
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string &word = words[i], level = level_named(word);
    if (word == "ppr") {
      if (i + 2 >= words.size() || level_named(words[i + 2]).empty())
        fail(ErrorClass::arg, "{} {} needs a number and a domain, as in ppr:4:socket", parser.flag, text);
      set_ranks_per_domain(parser, parser.count_in(words[i + 1]), level_named(words[i + 2]));
      i += 2;
    } else if (names_a_device(word)) {
      return parser.ignore(fmt::format("{} {}", parser.flag, text));
    } else if (word == "node" || word == "seq" || word == "sequential") {
      (word == "node" ? mapping.by_node : mapping.is_sequential) = true;
    } else if (word == "rankfile") {
      has_rank_file = true;
    } else if (!level.empty() && level != "node") {
      parser.binding().spread_over = level;
    } else if (i > 0 && parse_integer(word)) {
      parser.binding().spread_width = width_in(parser, word);
    } else if (word != "slot" && level.empty() && !apply_qualifier(parser, word)) {
      reject_level(parser, word, "slot, node, seq and ppr:N:WHAT");
    }
  }
  if (has_rank_file && file.empty()) fail(ErrorClass::arg, "{} {} needs :file=PATH", parser.flag, text);
  if (has_rank_file)
    use_rank_file(parser, file);
  else if (!file.empty())
    parser.part().filed = read_host_file(file, parser.options.ignored);
}

void read_mapping(OptionParser& parser) { apply_mapping(parser, parser.value()); }

void read_ranking(OptionParser& parser) {
  const std::string text = lower_case(parser.value()), kind = text.substr(0, text.find(':'));
  const std::string level = level_named(kind);
  if (level.empty() && kind != "slot" && kind != "fill" && kind != "span")
    reject_level(parser, kind, "slot, node, fill and span");
  if (kind == "node")
    parser.mapping().by_node = true;
  else if (kind != "slot" && level != "node")
    parser.is_ranked_by_domain =
        kind != "fill" && level != "core" && level != "hwthread" && !text.ends_with(":fill");
  if (text.ends_with("span")) parser.ignore(parser.flag + " span");
}

void read_ranks_in_file(OptionParser& parser) { use_rank_file(parser, parser.value()); }

void read_rank_map(OptionParser& parser) {
  parser.mapping().ranks = parse_rank_map(parser.value());
  parser.mapping().ranks_repeat = true;
  parser.mapping().ranks_origin = parser.as_given();
  parser.mapping().is_given = true;
}

void read_host_order(OptionParser& parser) {
  const std::string order = lower_case(parser.value());
  if (order != "ascending" && order != "descending")
    fail(ErrorClass::arg, "{} is '{}', but must be ascending or descending", parser.flag, order);
  parser.mapping().order = order == "ascending" ? 1 : -1;
}

// "socket", "omp", "auto", "4:compact" or "[0f,f0]".
void read_intel_domain(OptionParser& parser) {
  const std::string_view threads = parser.threads;
  const std::string text = lower_case(parser.value()), kind = text.substr(0, text.find(':'));
  if (text.starts_with('[') && text.ends_with(']')) {
    std::vector<std::string> lists = pieces_of(text.substr(1, text.size() - 2), ',');
    for (std::string& list : lists) list = cpus_in_mask(parser, list);
    return bind_to_cpus(parser, std::move(lists), /*repeat=*/true);
  }
  const std::string level = level_named(kind);
  const std::string_view size = kind == "omp" ? trim(threads.substr(0, threads.find(','))) : kind;
  if (!level.empty())
    bind_as_intel(parser, level == "node" ? "none" : level, 1);
  else if (kind == "auto" || size.empty())
    bind_as_intel(parser, "share", 1);
  else if (parse_integer(size))
    bind_as_intel(parser, "cell", width_in(parser, size));
  else
    fail(ErrorClass::arg,
         "it must be omp, auto, core, cache1 to cache3, numa, socket, node, a size or [MASKS]");
  if (const std::string_view layout = text_after(text, ':'); !layout.empty() && layout != "compact")
    parser.ignore(fmt::format("the layout '{}' of {}", layout, parser.flag));
}

// "1,0,4-7", or "allcores:map=scatter" and the like.
void read_intel_processors(OptionParser& parser) {
  const std::string text = lower_case(parser.value());
  if (text.find_first_not_of("0123456789,- ") == std::string::npos)
    return bind_to_cpus(parser, each_number_of(text), /*repeat=*/true);
  const std::string set = text.substr(0, text.find(':'));
  const bool has_set = set.find('=') == std::string::npos;
  if (has_set && !set.empty() && set != "all" && set != "allcores" && set != "allsocks")
    fail(ErrorClass::arg, "it must be a list of CPUs, or all, allcores or allsocks");
  bind_as_intel(parser, set == "all" ? "hwthread" : set == "allsocks" ? "socket" : "core", 1);
  for (const std::string_view key : split(has_set ? text_after(text, ':') : text, ',')) {
    if (key.starts_with("map="))
      apply_intel_order(parser, text_after(key, '='));
    else
      parser.ignore(fmt::format("{} of {}", key, parser.flag));
  }
}

void read_intel_order(OptionParser& parser) { apply_intel_order(parser, lower_case(parser.value())); }

// "pin=1;domain=omp;order=compact". Each key stands for one of Intel MPI's variables.
void read_intel_binding(OptionParser& parser) {
  const std::string text = parser.value();
  if (text.find('=') == std::string::npos)
    return apply_binding(parser, text, parser.as_given());  // old Hydra's
  for (const std::string_view item : split(text, ';')) {
    const std::string_view key = name_in(item), value = text_after(item, '=');
    const bool is_list = value.find_first_not_of("0123456789,-") == std::string_view::npos;
    if (key == "pin" || key == "domain" || key == "order" || key == "map")
      parser.options.environment.push_back(fmt::format("{}={}{}",
                                                       key == "pin"      ? "I_MPI_PIN"
                                                       : key == "domain" ? "I_MPI_PIN_DOMAIN"
                                                       : key == "order"  ? "I_MPI_PIN_ORDER"
                                                                         : "I_MPI_PIN_PROCESSOR_LIST",
                                                       key == "map" && !is_list ? "map=" : "", value));
    else
      parser.ignore(fmt::format("{} {}", parser.flag, item));
  }
}

// "list:0-5,7:20-30" has the CPUs of each rank between colons. A number is how many each rank gets.
void read_intel_cpu_bind(OptionParser& parser) {
  const std::string text = parser.value();
  if (text.starts_with("list:"))
    bind_to_cpus(parser, pieces_of(text_after(text, ':'), ':'), /*repeat=*/true);
  else
    bind_as_intel(parser, "cell", width_in(parser, text));
}

void read_mvapich_mapping(OptionParser& parser) {
  bind_to_cpus(parser, pieces_of(parser.value(), ':'), /*repeat=*/true);
}

void settle_binding(OptionParser& parser) {
  Binding& binding = parser.binding();
  const Mapping& mapping = parser.mapping();
  const bool is_level_open = binding.to == "auto" || binding.to == "core" || binding.to == "hwthread";
  // Mapping by core is the order in which ranks are bound anyway.
  if ((binding.spread_over == "core" || binding.spread_over == "hwthread") && binding.spread_width == 1 &&
      !parser.has_ranks_per_domain && is_level_open) {
    if (binding.to == "auto" && parser.options.cpus_per_rank == 0) {
      binding.to = binding.spread_over;
      binding.is_implied = 1;
    }
    if (binding.spread_over == "hwthread") binding.unit = "hwthread";
    if (binding.to != "hwthread" || binding.spread_over == "hwthread") binding.spread_over.clear();
  }
  if (parser.options.cpus_per_rank > 0 && is_level_open) {
    if (binding.to != "hwthread") binding.to = binding.unit;
    binding.width = parser.options.cpus_per_rank;
  }
  binding.is_round_robin =
      parser.is_ranked_by_domain.value_or(binding.to != "auto" && !parser.has_ranks_per_domain);

  const auto has_cpus = [](const RankEntry& entry) { return !entry.cpus.empty(); };
  if (binding.to != "none" && std::any_of(mapping.ranks.begin(), mapping.ranks.end(), has_cpus)) {
    binding.to = "list";
    binding.lists.clear();
    for (const RankEntry& entry : mapping.ranks) binding.lists.push_back(entry.cpus);
    binding.list_level = parser.has_physical_rank_file ? "physical" : "";
    binding.lists_are_by_rank = 1;
    binding.request = mapping.ranks_origin;
  } else if (parser.is_cpu_list_ordered) {
    if (parser.cpu_list.empty())
      fail(ErrorClass::arg, "ordered binding needs --cpu-list or --map-by pe-list=CORES");
    binding.to = "list";
    binding.lists = each_number_of(parser.cpu_list);
    binding.lists_repeat = 1;
    binding.request = binding.restriction;
  } else {
    binding.within = parser.cpu_list;
  }
  if (binding.to != "auto" && binding.to != "core" && binding.to != "hwthread") binding.is_implied = 0;
}

}  // namespace weft::launcher
