// `weft profile-report`, which rank 0, mpiexec or the simulator runs with the ranks' records as standard
// input.
#include <CLI/CLI.hpp>

#include "weft/profile/report.hpp"
#include "weft/subcommand.hpp"

namespace weft::tool {
namespace {

Subcommand::Action define_profile_report(CLI::App& command) {
  const auto outputs = std::make_shared<profile::Outputs>();
  command.group("");
  command.add_option("profile", outputs->profile, "The value of WEFT_PROFILE");
  command.add_option("trace", outputs->trace, "The value of WEFT_TRACE");
  return [outputs] { return profile::report(*outputs); };
}

const Subcommand profile_report_subcommand("profile-report", "Make a job's profile and trace",
                                           define_profile_report);

}  // namespace
}  // namespace weft::tool
