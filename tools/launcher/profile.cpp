#include "launcher/profile.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include "launcher/children.hpp"
#include "launcher/stack_service.hpp"
#include "os/files.hpp"
#include "os/mapping.hpp"
#include "watch/profile/record.hpp"
#include "weft/profile/output_files.hpp"

namespace weft::launcher {
namespace {

constexpr std::size_t record_piece_size = 256 * KiB;
// mpiexec takes no signal while the report is made, so that must not last for ever.
constexpr Nanoseconds longest_profile_report = 120 * os::second;

// Empty if the rank has recorded nothing, or has come far enough in MPI_Finalize to send its record itself.
std::string unreported_record(int node_memory, int local_index, Nanoseconds ended_at) try {
  const Size offset = watch::RankRecord::offset_of(local_index);
  watch::RecordHeader header{};
  struct stat file {};
  if (::pread(node_memory, &header, sizeof header, offset) != sizeof header ||
      header.layout != watch::RecordHeader::this_layout || header.has_ended ||
      ::fstat(node_memory, &file) != 0)
    return {};
  const Size space = file.st_size - offset - watch::RankRecord::size_with(0);
  if (header.event_capacity < 0 || header.event_capacity > space / Size{sizeof(watch::TraceEvent)}) return {};
  const os::Mapping mapping(node_memory, offset, watch::RankRecord::size_with(header.event_capacity));
  auto& record = *reinterpret_cast<watch::RankRecord*>(mapping.data());
  record.end = ended_at - record.origin;
  return record.pack();
} catch (const std::exception&) {
  return {};
}

}  // namespace

void read_profile_flag(OptionParser& parser) {
  parser.options.environment.push_back(
      "WEFT_PROFILE=" + (parser.has_attached_value
                             ? tool::profile::output_path(parser.flag, parser.value(), /*may_be_page=*/true)
                             : "1"));
}

void read_trace_flag(OptionParser& parser) {
  // Intel MPI's flag has one dash and no value.
  if (parser.flag == "-trace" && (parser.at_end() || !parser.words[parser.next].ends_with(".json")))
    return parser.options.environment.push_back("WEFT_TRACE=1");
  parser.options.environment.push_back(
      "WEFT_TRACE=" + tool::profile::output_path(parser.flag, parser.value(), /*may_be_page=*/false));
}

void send_profile_records(const Plan& plan, int node, int node_memory, Link& uplink) {
  const Nanoseconds ended_at = os::SystemScheduler().now();
  Poller poller;
  for (int local = 0; node_memory >= 0 && local < plan.placement.ranks_on(node); ++local) {
    const std::string record = unreported_record(node_memory, local, ended_at);
    for (std::size_t at = 0; at < record.size(); at += record_piece_size) {
      const bool is_last = at + record_piece_size >= record.size();
      uplink.send({Kind::profile, node, plan.placement.rank_at(node, local), is_last,
                   record.substr(at, record_piece_size)});
      for (uplink.flush(); uplink.is_congested(); poller.wait()) uplink.watch(poller, [](const Message&) {});
    }
  }
}

ProfileRecords::ProfileRecords(const Job& job) : job_(job) {
  tool::profile::check_output_files(job.settings);
}

void ProfileRecords::take(const Message& piece) {
  incomplete_[piece.rank] += piece.data;
  if (piece.value == 0) return;
  if (!complete_) complete_ = os::Descriptor(::memfd_create("weft-profile", MFD_CLOEXEC));
  os::write_all(complete_.get(), incomplete_.extract(piece.rank).mapped());
}

void ProfileRecords::report() const try {
  if (!complete_) return;
  ::lseek(complete_.get(), 0, SEEK_SET);
  const std::vector<std::string> words{weft_tool_of(job_.plan), "profile-report", job_.settings.profile,
                                       job_.settings.trace};
  const char* const no_variables = nullptr;
  const pid_t pid = spawn({Role::child,
                           words[0].c_str(),
                           pointers_to(words).data(),
                           &no_variables,
                           {complete_.get(), STDOUT_FILENO, STDERR_FILENO}});
  await_exit(pid, now() + longest_profile_report);
} catch (const Error& error) {
  say("warning: there is no profile or trace: " + error.message());
}

}  // namespace weft::launcher
