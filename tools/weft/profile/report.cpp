#include "weft/profile/report.hpp"

#include <cerrno>
#include <csignal>

#include "base/error.hpp"
#include "launcher/job_info.hpp"
#include "weft/profile/words.hpp"

namespace weft::tool::profile {
namespace {

// A spawned job inherits the settings, and must not overwrite its parent's files.
std::string path_for(const Profile& profile, std::string path) {
  if (profile.job.is_spawned)
    path.insert(std::min(path.rfind('.'), path.size()), '.' + launcher::job_name(profile.job.job));
  return path;
}

bool write_file(const Profile& profile, const char* what, const std::string& path,
                void (*write)(const Profile&, std::FILE*)) {
  bool is_written = false;
  if (std::FILE* file = std::fopen(path.c_str(), "w")) {
    write(profile, file);
    is_written = std::ferror(file) == 0;
    is_written &= std::fclose(file) == 0;
  }
  say(is_written ? fmt::format("the {} is in {}", what, path)
                 : fmt::format("cannot write the {} to {}: {}", what, path, errno_text(errno)));
  return is_written;
}

void warn_of_full_traces(const Profile& profile) {
  Size full = 0;
  Nanoseconds first = profile.duration;
  for (const Rank& rank : profile.ranks) {
    if (rank.events.empty() || std::ssize(rank.events) < rank.header.event_capacity) continue;
    ++full;
    first = std::min(first, rank.events.back().start);
  }
  if (full > 0)
    say(fmt::format("the trace was full on {}, first after {} of {}; WEFT_TRACE_EVENTS sets its size",
                    count_words(full, "rank"), time_words(first), time_words(profile.duration)));
}

}  // namespace

int report(const Outputs& outputs) {
  std::signal(SIGXFSZ, SIG_IGN);  // so that `ulimit -f` is reported like a full disk
  std::optional<Profile> profile = read_profile(stdin);
  if (!profile) return 0;
  bool has_failed = false;
  if (!outputs.profile.empty() || outputs.trace.empty()) {
    charge_waiting_time(*profile);
    profile->findings = make_findings(*profile);
    const bool is_to_file = outputs.profile.size() > 1;
    has_failed = is_to_file && !write_file(*profile, "profile", path_for(*profile, outputs.profile),
                                           outputs.profile.ends_with(".html") ? write_page : write_json);
    if (!is_to_file || has_failed) say(profile_text(*profile));
  }
  if (!outputs.trace.empty()) {
    const std::string path = path_for(*profile, outputs.trace == "1" ? "weft-trace.json" : outputs.trace);
    has_failed |= !write_file(*profile, "trace", path, write_trace);
    warn_of_full_traces(*profile);
  }
  return has_failed ? 1 : 0;
}

}  // namespace weft::tool::profile
