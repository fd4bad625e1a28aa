#include "sim/stats.hpp"

#include <algorithm>

#include "base/function_ref.hpp"
#include "sim/network/transport.hpp"

namespace weft::sim {
namespace {

std::string spread_of(const char* label, const std::vector<Rank>& ranks,
                      FunctionRef<Size(const Rank&)> value_of) {
  Size least = INT64_MAX, most = 0, total = 0;
  for (const Rank& rank : ranks) {
    const Size value = rank.process ? value_of(rank) : 0;
    least = std::min(least, value);
    most = std::max(most, value);
    total += value;
  }
  const double mean = static_cast<double>(total) / static_cast<double>(ranks.size());
  return fmt::format("\n  {:<28}{:>12}{:>14.1f}{:>12}", label, least, mean, most);
}

std::string describe_segments(const std::vector<Rank>& ranks) {
  const auto row = [&](const char* label, Size SegmentCounts::*count) {
    return spread_of(label, ranks, [&](const Rank& rank) { return rank.segment_counts.*count; });
  };
  return row("flags read", &SegmentCounts::flags_read) + row("wake-ups", &SegmentCounts::wakeups) +
         row("lines from another L3", &SegmentCounts::lines_from_other_l3) +
         row("lines from another socket", &SegmentCounts::lines_from_other_socket);
}

}  // namespace

std::string describe_run(const Plan& plan, const std::vector<Rank>& ranks, Fabric& fabric) {
  const auto port = [&](const Rank& rank) -> const SimTransport& {
    return *fabric.port_of(rank.number).transport;
  };
  const os::Nanoseconds end = std::ranges::max_element(ranks, {}, &Rank::clock)->clock;
  const Size nodes = divide_up(plan.ranks, plan.ranks_per_node);
  return fmt::format("simulated time {:.3f} us: {} rank{} on {} node{}, seed {}\n  {:<28}{:>12}{:>14}{:>12}",
                     static_cast<double>(end) / os::microsecond, plan.ranks, plan.ranks > 1 ? "s" : "", nodes,
                     nodes > 1 ? "s" : "", plan.seed, "per rank", "least", "mean", "most") +
         spread_of("messages sent", ranks,
                   [&](const Rank& rank) { return port(rank).traffic()[0].messages; }) +
         spread_of("bytes moved", ranks, [&](const Rank& rank) { return port(rank).traffic()[0].bytes; }) +
         spread_of("connections", ranks, [&](const Rank& rank) { return port(rank).link_count(); }) +
         spread_of("library memory, peak bytes", ranks, [](const Rank& rank) { return rank.memory.peak; }) +
         spread_of("library memory at the end", ranks, [](const Rank& rank) { return rank.memory.held; }) +
         (plan.node.sockets > 0 ? describe_segments(ranks) : "");
}

}  // namespace weft::sim
