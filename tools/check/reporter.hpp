// The kinds of fault, and how a finding is worded and ends the job.
#pragma once

#include <bitset>
#include <string>

#include "check/invocation.hpp"
#include "watch/status/call_sites.hpp"

namespace weft::check {

// Named as in WEFT_CHECK_SKIP.
// clang-format off
enum class Fault : std::uint8_t {
  types, signs, memory, variables, modified, overlap, buffering, collectives, conflicts, assertions, requests,
  leaks, threads,
};
// clang-format on

const char* name_of(Fault fault);

// The modules of this process as they are now. `generation` changes whenever one is loaded or unloaded.
struct LoadedModules {
  static const LoadedModules& current();

  watch::Modules all;
  unsigned long long generation = 0;
};

// "heat.c:20 (exchange)" for a site of any process. It runs a program, so it is only for a report.
std::string source_line(const std::string& site);
std::string site_of(const Call& call);
// "MPI_Isend at heat.c:20 (exchange)"
std::string describe(const Call& call);

class Reporter {
 public:
  explicit Reporter(const CheckerHost& host);

  bool looks_for(Fault fault) const { return !skipped_[static_cast<int>(fault)]; }
  // Ends the job with a message about `call`, which need not be the current one.
  [[noreturn]] void report(Fault fault, const Call& call, const std::string& words) const;

 private:
  const CheckerHost& host_;
  std::bitset<static_cast<int>(Fault::threads) + 1> skipped_;
};

}  // namespace weft::check
