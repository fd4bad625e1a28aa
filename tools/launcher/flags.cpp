#include "launcher/flags.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "launcher/binding.hpp"
#include "os/files.hpp"

namespace weft::launcher {
namespace {

constexpr const char* rank_tag = "[%r] ";

std::string domain_named(const OptionParser& parser, std::string_view word) {
  if (word == "package") return "socket";
  if (word == "l3") return "l3cache";
  for (const std::string_view known : {"hwthread", "core", "l3cache", "numa", "socket"})
    if (word == known) return std::string(word);
  fail(ErrorClass::arg, "{} does not take '{}'; it knows hwthread, core, l3cache, numa and socket{}",
       parser.flag, word,
       parser.flag.find("bind") != std::string::npos ? ", and none" : ", and slot, node and ppr:N:WHAT");
}

void set_cpus_per_rank(OptionParser& parser, std::string_view count) {
  constexpr int most_cpus = 8192;
  parser.plan().cpus_per_rank = std::min(parser.count_in(count), most_cpus);
  if (parser.plan().bind_to == "auto") parser.plan().bind_to = "core";
}

// "core", Hydra's "core:2" or Open MPI's "core:overload-allowed".
void read_binding(OptionParser& parser) {
  const std::string text = parser.value();
  const std::string kind = text.substr(0, text.find(':'));
  parser.plan().bind_to = kind == "none" || kind == "auto" ? kind : domain_named(parser, kind);
  if (const auto rest = std::string_view(text).substr(std::min(kind.size() + 1, text.size()));
      parse_integer(rest))
    set_cpus_per_rank(parser, rest);
}

// Every host is assumed to have as many domains as this one.
void set_ranks_per_domain(OptionParser& parser, int ranks, std::string_view kind) {
  Size domains = 1;
  if (kind != "node") {
    Plan& plan = parser.plan();
    plan.spread_over = domain_named(parser, kind);
    domains = std::ssize(find_domains(plan.spread_over, os::CpuSet::allowed(), ""));
  }
  parser.options.ranks_per_node = static_cast<int>(std::min<Size>(ranks * domains, most_ranks));
}

// "node", "socket:PE=4", "ppr:2:node" and the like.
void read_mapping(OptionParser& parser) {
  std::string text = parser.value();
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto words = split(text, ':');
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i] == "ppr") {
      if (i + 2 >= words.size())
        fail(ErrorClass::arg, "{} {} needs a number and a domain, as in ppr:4:socket", parser.flag, text);
      set_ranks_per_domain(parser, parser.count_in(words[i + 1]), words[i + 2]);
      i += 2;
    } else if (words[i].starts_with("pe=")) {
      set_cpus_per_rank(parser, words[i].substr(3));
    } else if (words[i] == "node") {
      parser.options.by_node = true;
    } else if (words[i] != "slot" && words[i] != "core" && words[i] != "hwthread" && words[i] != "span" &&
               !words[i].ends_with("oversubscribe")) {
      parser.plan().spread_over = domain_named(parser, words[i]);
    }
  }
}

// Ranks are numbered as they are placed, so only "node" changes anything.
void read_ranking(OptionParser& parser) {
  if (parser.value().starts_with("node")) parser.options.by_node = true;
}

void read_output(OptionParser& parser) {
  const std::string text = parser.value();
  if (text != "tag" && text != "TAG")
    fail(ErrorClass::arg, "{} takes only tag, not '{}'; redirect the output in the shell", parser.flag, text);
  parser.options.tag = rank_tag;
}

void read_input(OptionParser& parser) {
  const std::string rank = parser.value();
  if (rank != "0" && rank != "none")
    fail(ErrorClass::arg, "{} takes 0 or none, not '{}': input goes to rank 0 alone", parser.flag, rank);
  parser.options.reads_input = rank == "0";
}

void ignore(OptionParser& parser) { parser.options.ignored.push_back(parser.flag); }

// "-x NAME" passes on a variable, which happens anyway unless -genvnone is given.
void read_export(OptionParser& parser) {
  const std::string entry = parser.value();
  if (entry.find('=') != std::string::npos)
    parser.options.environment.push_back(entry);
  else if (const char* value = std::getenv(entry.c_str()))
    parser.options.environment.push_back(entry + '=' + value);
}

void pass_on_only(OptionParser& parser, std::string_view names) {
  if (!parser.options.passed_on) parser.options.passed_on.emplace();
  for (const std::string_view name : split(names, ',')) parser.options.passed_on->emplace_back(name);
}

void read_parameter(OptionParser& parser) {
  const std::string name = parser.value();
  if (const std::size_t equals = name.find('='); equals != std::string::npos)
    fail(ErrorClass::arg, "{0} takes the name and the value as two words: {0} {1} {2}", parser.flag,
         name.substr(0, equals), name.substr(equals + 1));
  parser.options.environment.push_back(fmt::format("OMPI_MCA_{}={}", name, parser.value()));
}

void read_launcher(OptionParser& parser) {
  const std::string name = parser.value();
  if (name == "rsh") parser.options.environment.emplace_back("WEFT_SSH=rsh");
  if (name != "ssh" && name != "rsh" && name != "slurm" && name != "fork")
    fail(ErrorClass::arg, "{} is '{}', but must be ssh, rsh, slurm or fork", parser.flag, name);
  parser.options.launch_with = name;
}

// Splits a line into words as a shell would, with quotes and comments.
std::vector<std::string> words_of(std::string_view line) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (const char letter : line) {
    if (!quote && !in_word && letter == '#') break;
    const bool is_blank = !quote && (letter == ' ' || letter == '\t');
    if (!is_blank && !in_word) words.emplace_back();
    in_word = !is_blank;
    if (quote ? letter == quote : letter == '"' || letter == '\'')
      quote = quote ? '\0' : letter;
    else if (in_word)
      words.back() += letter;
  }
  return words;
}

// Each line of the file is one part of `a : b`. A line with options only is continued by the next.
void read_parts_file(OptionParser& parser) {
  const std::string path = parser.value();
  const auto text = os::read_file(path);
  if (!text) fail_system("cannot read {}", path);
  if (++parser.files_read > 100) fail(ErrorClass::arg, "{} includes itself", path);
  std::vector<std::string> words;
  for (const std::string_view line : lines_of(*text, path)) {
    const auto more = words_of(line);
    words.insert(words.end(), more.begin(), more.end());
    if (!more.empty()) words.emplace_back(":");
  }
  parser.words.insert(parser.words.begin() + static_cast<long>(parser.next), words.begin(), words.end());
}

struct Flag {
  std::string_view names;  // with spaces between; each may be typed with one dash or two
  void (*read)(OptionParser&);
};

// clang-format off
constexpr Flag flags[] = {
    {"n np c", [](OptionParser& r) { r.part().program.ranks = r.count(); }},
    {"env", [](OptionParser& r) { r.part().program.environment.push_back(r.assignment()); }},
    {"genv", [](OptionParser& r) { r.options.environment.push_back(r.assignment()); }},
    {"x", read_export},
    {"genvlist envlist", [](OptionParser& r) { pass_on_only(r, r.value()); }},
    {"genvnone envnone", [](OptionParser& r) { pass_on_only(r, ""); }},
    {"wdir wd", [](OptionParser& r) { r.part().program.folder = r.value(); }},
    {"gwdir", [](OptionParser& r) { r.plan().folder = r.value(); }},
    {"path", [](OptionParser& r) { r.part().program.search_path = r.value(); }},
    {"configfile app", read_parts_file},
    {"tag-output prepend-rank l", [](OptionParser& r) { r.options.tag = rank_tag; }},
    {"output", read_output},
    {"stdin", read_input},
    {"prepend-pattern", [](OptionParser& r) { r.options.tag = r.value(); }},
    {"profile", [](OptionParser& r) { r.options.environment.emplace_back("WEFT_PROFILE=1"); }},
    {"check", [](OptionParser& r) { r.options.environment.emplace_back("WEFT_CHECK=1"); }},
    {"timeout", [](OptionParser& r) { r.options.timeout = parse_seconds(r.flag, r.value()); }},
    {"bind-to", read_binding},
    {"bind-to-core", [](OptionParser& r) { r.plan().bind_to = "core"; }},
    {"bind-to-socket", [](OptionParser& r) { r.plan().bind_to = "socket"; }},
    {"bind-to-none", [](OptionParser& r) { r.plan().bind_to = "none"; }},
    {"cpus-per-rank cpus-per-proc", [](OptionParser& r) { set_cpus_per_rank(r, r.value()); }},
    {"map-by", read_mapping},
    {"rank-by", read_ranking},
    {"bynode rr", [](OptionParser& r) { r.options.by_node = true; }},
    {"report-bindings print-rank-map display-map", [](OptionParser& r) { r.plan().reports_bindings = 1; }},
    {"display", [](OptionParser& r) { r.value(), r.plan().reports_bindings = 1; }},
    {"keep-library", [](OptionParser& r) { r.plan().keeps_library = 1; }},
    {"hosts host H hostlist", [](OptionParser& r) { r.add_hosts(parse_host_list(r.value())); }},
    {"hostfile machinefile f machine", [](OptionParser& r) { r.add_hosts(read_host_file(r.value())); }},
    {"ppn perhost N npernode grr", [](OptionParser& r) { r.options.ranks_per_node = r.count(); }},
    {"npersocket", [](OptionParser& r) { set_ranks_per_domain(r, r.count(), "socket"); }},
    {"pernode", [](OptionParser& r) { r.options.ranks_per_node = 1; }},
    {"launcher bootstrap", read_launcher},
    {"ssh", [](OptionParser& r) { r.options.launch_with = "ssh"; }},
    {"rsh", [](OptionParser& r) { r.options.environment.emplace_back("WEFT_SSH=rsh"); }},
    {"launcher-exec bootstrap-exec r", [](OptionParser& r) { r.options.environment.push_back("WEFT_SSH=" + r.value()); }},
    {"iface", [](OptionParser& r) { r.options.environment.push_back("WEFT_IFACES=" + r.value()); }},
    {"mca gmca prtemca pmixmca omca", read_parameter},
    // For MPI_Comm_spawn, whose children must not outlive their parents.
    {"lifeline", [](OptionParser& r) { r.options.lifeline = r.count(); }},
    {"help h", [](OptionParser& r) { r.options.action = Options::Action::help; }},
    {"version V", [](OptionParser& r) { r.options.action = Options::Action::version; }},
    // Weft always does what these ask for.
    {"oversubscribe allow-run-as-root genvall envall use-hwthread-cpus byslot ordered-output quiet q "
     "disable-x export export-all", [](OptionParser&) {}},
    {"prefix rmk", [](OptionParser& r) { r.value(); }},
    // These tune or trace the other launchers, and leave the job's results as they are.
    {"v verbose print-all-exitcodes display-allocation timestamp-output nooversubscribe enable-x", ignore},
    {"binding membind demux", [](OptionParser& r) { r.value(), ignore(r); }},
};
// clang-format on

}  // namespace

double parse_seconds(std::string_view name, const std::string& text) {
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !(seconds >= 0 && seconds <= 1e9))
    fail(ErrorClass::arg, "{} is '{}', but must be a number of seconds", name, text);
  return seconds;
}

void read_flag(OptionParser& parser) {
  const std::string word = parser.words[parser.next++];
  parser.flag = name_in(word);
  const std::string_view name = std::string_view(parser.flag).substr(word.starts_with("--") ? 2 : 1);
  std::vector<std::string_view> known;
  for (const Flag& flag : flags) {
    for (const std::string_view candidate : split(flag.names, ' ')) {
      known.push_back(candidate);
      if (candidate != name) continue;
      if (parser.flag == word) return flag.read(parser);
      const std::size_t value_at = --parser.next;
      parser.words[value_at] = word.substr(parser.flag.size() + 1);
      flag.read(parser);
      if (parser.next == value_at) fail(ErrorClass::arg, "{} takes no value", parser.flag);
      return;
    }
  }
  const auto nearest = nearest_word(name, known);
  fail(ErrorClass::arg, "{} is not an option; {}", parser.flag,
       nearest ? fmt::format("did you mean --{}?", *nearest) : "`mpiexec --help` lists them");
}

}  // namespace weft::launcher
