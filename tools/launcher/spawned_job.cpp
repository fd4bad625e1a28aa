#include "launcher/spawned_job.hpp"

#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"
#include "launcher/children.hpp"
#include "os/files.hpp"

namespace weft::launcher {
namespace {

// The rank's parent, such as its agent, is not bound.
void widen_affinity() {
  const auto fields = os::process_fields(std::to_string(::getppid()));
  const Size parent_of_rank = fields.size() > 1 ? parse_integer(fields[1]).value_or(0) : 0;
  os::CpuSet cpus = os::CpuSet::allowed();
  (cpus |= os::CpuSet::allowed_for(static_cast<pid_t>(parent_of_rank))).apply();
}

// A program that is not found here is left to the agents, which search PATH and report a failure.
void locate_program(Program& program) {
  std::string& name = program.arguments[0];
  std::vector<std::string_view> folders = split(program.search_path, ':');
  if (name.find('/') != std::string::npos) folders.insert(folders.end(), {program.folder, "."});
  for (const std::string_view folder : folders) {
    std::error_code ignored;
    const auto path = std::filesystem::absolute(std::filesystem::path(folder) / name, ignored);
    if (::access(path.c_str(), X_OK) != 0) continue;
    name = path;
    return;
  }
}

}  // namespace

void detach_from_spawning_rank(Options& options) {
  widen_affinity();
  for (Part& part : options.parts) locate_program(part.program);
}

}  // namespace weft::launcher
