#include "check/reporter.hpp"

#include <link.h>

#include <algorithm>

#include "watch/report/messages.hpp"

namespace weft::check {

const char* name_of(Fault fault) {
  static constexpr const char* names[] = {"types",    "signs",     "memory",      "variables", "modified",
                                          "overlap",  "buffering", "collectives", "conflicts", "assertions",
                                          "requests", "leaks",     "threads"};
  return names[static_cast<int>(fault)];
}

const LoadedModules& LoadedModules::current() {
  static LoadedModules& known = *new LoadedModules;  // programs call MPI from exit handlers
  unsigned long long now = 0;
  ::dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* result) {
        *static_cast<unsigned long long*>(result) = info->dlpi_adds + info->dlpi_subs;
        return 1;
      },
      &now);
  if (now != known.generation) known = {watch::loaded_modules(), now};
  return known;
}

std::string source_line(const std::string& site) {
  if (site.empty()) return "an unknown place";
  watch::SourceLines lines{{site, ""}};
  watch::resolve_source_lines(lines, watch::weft_tool());
  return lines.begin()->second;
}

std::string site_of(const Call& call) { return watch::site_of(LoadedModules::current().all, call.site); }

std::string describe(const Call& call) {
  return fmt::format("{} at {}", call.name, source_line(site_of(call)));
}

Reporter::Reporter(const CheckerHost& host) : host_(host) {
  const std::vector<std::string>& names = host.state.process().settings().check_skip;
  for (std::size_t fault = 0; fault < skipped_.size(); ++fault)
    skipped_[fault] = std::ranges::count(names, name_of(static_cast<Fault>(fault))) > 0;
}

void Reporter::report(Fault fault, const Call& call, const std::string& words) const {
  Endpoint& endpoint = host_.state.endpoint();
  const std::string message = fmt::format("rank {}: {}: {} (check: {})", endpoint.identity.self.rank,
                                          call.name, words, name_of(fault));
  const void* const latest =
      watch::skip_bindings(watch::loaded_modules(), endpoint.progress.trail().recent(0).site);
  if (latest == call.site && !endpoint.progress_thread.is_this_thread())
    host_.end_job(message, /*add_place=*/true);
  host_.end_job(fmt::format("{}\n  at {}", message, source_line(site_of(call))), /*add_place=*/false);
  std::abort();  // GCC ignores [[noreturn]] on a virtual function
}

}  // namespace weft::check
