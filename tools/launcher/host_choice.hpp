// Turns the hosts that the user or a scheduler has named into hosts with numbers of slots.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launcher/options.hpp"

namespace weft::launcher {

// `mpiexec --count LEVEL` prints this before the number of its host's domains.
inline constexpr std::string_view count_label = "weft count ";

class HostChoice {
 public:
  // `environment` is mpiexec's own. `plan` says how ssh is run.
  HostChoice(Options& options, const Environment& environment, const Plan& plan);

  bool is_local(std::string_view host) const;
  bool has_allocation() { return !allocation().empty(); }

  // The hosts of a part that names some, or else those of the whole job: the first that there is of Hydra's
  // default host file, an allocation, Open MPI's default host file, and this host.
  HostList hosts_of(const Part& part);
  // The hosts that the job could use without being given them, for the jobs that it spawns.
  HostList spare_hosts();

  // True if nobody has named a host, so that this one is used with a slot for each core.
  bool uses_this_host_by_default() const { return uses_this_host_; }
  // True if a host that the user has named has got a slot for each core.
  bool has_counted_cores() const { return has_counted_cores_; }
  // Throws if one of `hosts` was asked for its cores and did not answer.
  void require_counted_cores(const HostList& hosts) const;

 private:
  enum class Source { list, host_file, machine_file };

  const HostList& allocation();
  const HostList& default_hosts();
  const HostList& job_file();
  HostList resolve(const HostList& typed, Source source, const HostList& known);
  HostList expand_relative_names(const HostList& typed, const HostList& known);
  void assign_slots(HostList& hosts, Source source, const HostList& known);
  void count_cores(HostList& hosts);

  Options& options_;
  const Environment& environment_;
  const Plan& plan_;
  std::string own_name_;
  std::optional<HostList> allocation_, default_hosts_, job_file_;
  std::set<std::string> used_;  // by earlier parts, for "+e"
  HostList uncounted_;
  bool uses_this_host_ = false, has_counted_cores_ = false;
};

}  // namespace weft::launcher
