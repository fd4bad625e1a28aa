// Lists of hosts, in the forms that users write them for Open MPI, Hydra, Intel MPI and MVAPICH.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/types.hpp"

namespace weft::launcher {

inline constexpr int most_ranks = 1 << 24;

// `slots` consecutive ranks go to `host`. As parsed, `host` may also be "^NAME", which leaves a host out, or
// one of Open MPI's relative names "+nINDEX", "+e" and "+e:COUNT". HostChoice resolves those and the counts.
struct HostEntry {
  static constexpr int unstated = -1, one_for_each_core = -2;

  std::string host;
  int slots = unstated;
  int most_slots = most_ranks;  // the limit to oversubscription
  int port = 0;                 // ssh's, if it is not the usual one
  int group = 0;                // the component of a heterogeneous Slurm job, or the rank of a Flux broker

  bool operator==(const HostEntry&) const = default;
};
using HostList = std::vector<HostEntry>;

// Throws if the list would pass the limit on hosts.
void append_hosts(HostList& hosts, const HostList& more);

// Parses "a,b:4,n[01-03]".
HostList parse_host_list(std::string_view text);

// Parses lines of "host", "host:4", "host slots=4" and the like. An error names `file` and the line's number.
// The keys that Weft has no use for are added to `ignored`.
HostList parse_host_file(std::string_view text, std::string_view file, std::vector<std::string>& ignored,
                         bool may_be_empty = false);
HostList read_host_file(const std::string& path, std::vector<std::string>& ignored,
                        bool may_be_empty = false);

// Expands the compressed names of Slurm and Flux, such as "n[01-03,7],gpu[1-2]-ib".
std::vector<std::string> expand_host_pattern(std::string_view pattern);

// Throws unless `name` is a host name that cannot be taken for an option on ssh's command line.
std::string checked_host(std::string_view name);
// Throws unless `text` is a number from 0 to most_ranks.
int parse_slots(std::string_view text);

// The sum of the entries' slots.
Size slots_of(const HostList& hosts);

// One entry for each host, in the order of their first entries, with the slots of all its entries.
HostList merged(const HostList& hosts);

// Compares names only, since a DNS look-up can take seconds or fail. One of them may lack the domain.
bool is_same_host(std::string_view one, std::string_view other);
bool is_loopback_name(std::string_view name);
// "a" for "me@a".
std::string_view without_user(std::string_view host);

// Finds a host by its name, with or without the user and the domain.
class HostIndex {
 public:
  explicit HostIndex(const HostList& hosts);

  // The host's merged entry, or null.
  const HostEntry* find(std::string_view host) const;

 private:
  std::multimap<std::string, HostEntry, std::less<>> by_first_label_;
};

// Gives `picked` the user and the port of `listed`, where it has none of its own.
void adopt_login(HostEntry& picked, const HostEntry& listed);

}  // namespace weft::launcher
