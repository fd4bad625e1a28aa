#include "launcher/job_info.hpp"

#include <sys/mman.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "os/files.hpp"

namespace weft::launcher {

// The "j" tells the name from a process id or a Slurm job id.
std::string job_name(JobId job) { return fmt::format("j{:08x}", static_cast<std::uint32_t>(job)); }

os::Descriptor JobInfo::publish() const {
  std::string text = fmt::format("{}\n{}\n{}\n{}\n", job, size, ssh, slurm_job.empty() ? "-" : slurm_job);
  for (const std::string& host : hosts) text += host + '\n';
  os::Descriptor file(::memfd_create(file_name, MFD_CLOEXEC));
  os::write_all(file.get(), text);
  return file;
}

std::optional<JobInfo> JobInfo::parse(const std::string& text) {
  const auto lines = split(text, '\n');
  if (lines.size() < 4) return std::nullopt;
  return JobInfo{std::string(lines[0]),
                 static_cast<int>(parse_integer(lines[1]).value_or(0)),
                 std::string(lines[2]),
                 std::string(lines[3] == "-" ? "" : lines[3]),
                 {lines.begin() + 4, lines.end()}};
}

}  // namespace weft::launcher
