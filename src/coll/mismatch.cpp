#include "coll/mismatch.hpp"

#include "node/memory.hpp"
#include "p2p/endpoint.hpp"

namespace weft::coll {
namespace {

std::string describe(const Partner& partner) {
  CollectiveTeam& caller = partner.caller;
  const ProcessId process = partner.part.group->at(partner.rank);
  if (const std::optional<int> rank = caller.local().group->rank_of(process))
    return *rank == caller.rank ? "this rank" : fmt::format("rank {}", *rank);
  return fmt::format("rank {} of the remote group", partner.rank);
}

// What the partner did differently. Nothing if the signatures differ only in their history.
std::optional<std::string> difference(const ActiveCall& active, PackedSignature theirs, int ranks) {
  const PackedSignature own{active.packed};
  if (theirs.kind() != own.kind()) return fmt::format("called {}", name_of(theirs.kind()));
  if (theirs.root() != own.root())
    return ranks <= PackedSignature::root_limit ? fmt::format("gave root {}", theirs.root())
                                                : "gave another root";
  if (theirs.op() != own.op()) return fmt::format("gave {}", name_of(theirs.op()));
  if (theirs.size_hash() != own.size_hash()) return "gave another amount of data";
  return std::nullopt;
}

std::string earlier_calls(const CallLog& log, const ActiveCall& active) {
  std::string text;
  for (std::uint64_t age = (log.count() - active.sequence) & INT32_MAX; log.recent(age); ++age)
    text += (text.empty() ? "" : "; before that, ") + log.recent(age)->describe();
  return text.empty() ? text : ". This rank's last was " + text;
}

void report_mismatch(CollectiveTeam& team, const ActiveCall& active, ErrorClass error_class,
                     const std::string& what) {
  const std::string text = fmt::format("ranks disagree on a collective call on {}: {}", team.label(), what);
  if (team.endpoint.settings.coll_mismatch == "error") {
    team.endpoint.dispute = {team.context, active.sequence, text};
    fail(error_class, "{}. WEFT_COLL_MISMATCH=warn would let the program go on", text);
  }
  if (!std::exchange(team.calls().has_warned, true))
    say(fmt::format("warning: rank {}: {}", team.endpoint.identity.self.rank, text));
}

}  // namespace

void on_other_signature(const Partner& partner, ActiveCall& active, PackedSignature theirs) {
  if (active.deferred) return;
  CollectiveTeam& team = partner.caller;
  if (theirs.has(PackedSignature::Flag::failed)) {
    try {
      fail(ErrorClass::other, "{} on {} has failed on another rank, so the data from {} is not valid",
           name_of(active.signature.kind), team.label(), describe(partner));
    } catch (...) {
      return active.defer_exception();
    }
  }
  const PackedSignature own{active.packed};
  if (const auto what = difference(active, theirs, team.size())) {
    const bool only_size =
        theirs.kind() == own.kind() && theirs.root() == own.root() && theirs.op() == own.op();
    team.calls().has_diverged |= !only_size;
    report_mismatch(
        team, active, only_size ? ErrorClass::truncate : ErrorClass::not_same,
        fmt::format("this rank called {}, but {} {}", active.signature.describe(), describe(partner), *what));
  } else if (!std::exchange(team.calls().has_diverged, true)) {
    report_mismatch(team, active, ErrorClass::not_same,
                    fmt::format("{} and this rank gave different roots or operations to an earlier call, or "
                                "made different calls{}",
                                describe(partner), earlier_calls(team.calls(), active)));
  }
}

void on_other_size(const Partner& partner, const ActiveCall& active, Size sent, Size expected) {
  const std::string what =
      fmt::format("in {}, {} sent {} bytes where this rank expected {}", name_of(active.signature.kind),
                  describe(partner), sent == too_many_bytes ? "more" : std::to_string(sent), expected);
  // Data would be lost, so this is an error whatever the setting.
  if (sent > expected) fail(ErrorClass::truncate, "{} on {}", what, partner.caller.label());
  report_mismatch(partner.caller, active, ErrorClass::count, what);
}

void on_other_block_size(const Partner& partner, const ActiveCall& active, Size sent, Size capacity) {
  if (sent > capacity || !only_moves_data(active.signature.kind))
    return on_other_size(partner, active, sent, capacity);
  Endpoint& endpoint = partner.caller.endpoint;
  if (std::exchange(endpoint.has_warned_of_larger_receive, true)) return;
  if (endpoint.node_memory && !endpoint.node_memory->claim_warning()) return;
  say(fmt::format(
      "warning: rank {}: in {} on {}, {} sent {} bytes where this rank expected {}. The data is delivered, "
      "but the standard requires equal amounts. Further cases are not reported",
      endpoint.identity.self.rank, name_of(active.signature.kind), partner.caller.label(), describe(partner),
      sent, capacity));
}

void on_other_vector_size(const Partner& partner, const ActiveCall& active) {
  report_mismatch(partner.caller, active, ErrorClass::truncate,
                  fmt::format("this rank called {}, but {} gave another amount of data",
                              active.signature.describe(), describe(partner)));
}

void on_other_sequence_number(const Partner& partner, const ActiveCall& active) {
  partner.caller.calls().has_diverged = true;
  fail(ErrorClass::not_same,
       "{} and this rank are out of step on {}, because an earlier collective call failed or differed{}",
       describe(partner), partner.caller.label(), earlier_calls(partner.caller.calls(), active));
}

void on_unexpected_block(const Partner& partner, const ActiveCall& active, Size sent) {
  fail(ErrorClass::truncate, "in {}, this rank sent {} bytes where {} expected 0 on {}",
       name_of(active.signature.kind), sent, describe(partner), partner.caller.label());
}

}  // namespace weft::coll
