// A libFuzzer target for all that the launcher and the bootstrap parse; docs/internals/launcher.md has the
// command.
// Each parser must refuse its input with an Error, or give something that holds together.
#include <climits>
#include <cstdint>
#include <cstdlib>

#include "base/error.hpp"
#include "bootstrap/placement.hpp"
#include "bootstrap/pmi_wire.hpp"
#include "launcher/hosts.hpp"
#include "launcher/plan.hpp"
#include "launcher/rank_file.hpp"
#include "launcher/slot_pool.hpp"
#include "launcher/wire.hpp"

namespace {

using namespace weft;

void require(bool holds) {
  if (!holds) std::abort();
}

void check_placement(const Placement& placement) {
  for (const int rank : {0, placement.rank_count() / 2, placement.rank_count() - 1}) {
    const int node = placement.node_of(rank), local = placement.local_index(rank);
    require(node >= 0 && node < placement.node_count() && local < placement.ranks_on(node));
    require(placement.rank_at(node, local) == rank);
  }
}

void read_pmi(std::string_view bytes) {
  pmi::LineReader reader;
  for (const std::string_view piece : {bytes.substr(0, bytes.size() / 2), bytes.substr(bytes.size() / 2)}) {
    reader.add(piece);
    while (const auto line = reader.next()) {
      require(line->command().find_first_of(" \n") == std::string_view::npos);
      require(pmi::to_hex(pmi::from_hex(line->field("value"))) == line->field("value"));
      if (const auto placement = Placement::parse(line->number("size", 1, INT_MAX), line->field("placement")))
        check_placement(*placement);
    }
  }
}

void read_messages(std::string_view bytes) {
  std::string again;
  std::string_view rest = bytes;
  while (const auto message = launcher::take_message(rest)) launcher::Encoder{again}(*message);
  require(again == bytes.substr(0, bytes.size() - rest.size()));
}

void read_plan(std::string_view bytes) {
  const launcher::Plan plan = launcher::decode_plan(bytes);
  check_placement(plan.placement);
  require(!plan.describe(plan.placement.rank_count() - 1).empty());
  require(plan.program_of(plan.placement.rank_count() - 1) == std::ssize(plan.programs) - 1);
}

void read_host_file(std::string_view bytes) {
  std::vector<std::string> ignored;
  for (const launcher::HostEntry& entry : launcher::parse_host_file(bytes, "hosts", ignored))
    require(entry.slots <= entry.most_slots && !entry.host.empty() && entry.host[0] != '-');
}

void read_rank_file(std::string_view bytes) {
  for (const launcher::RankEntry& entry : launcher::parse_rank_file(bytes, "ranks"))
    require(!entry.host.empty() && entry.host[0] != '-');
}

void read_rank_map(std::string_view bytes) {
  require(!launcher::parse_rank_map(bytes.substr(0, 12)).empty());
}

void read_slot_grant(std::string_view bytes) {
  const launcher::SlotGrant grant = launcher::SlotGrant::decode(bytes);
  require(grant.ranks.size() == grant.hosts.size());
}

void read_host_pattern(std::string_view bytes) {
  require(!launcher::expand_host_pattern(bytes.substr(0, 16)).empty());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  for (const auto read : {read_pmi, read_messages, read_plan, read_host_file, read_rank_file, read_rank_map,
                          read_slot_grant, read_host_pattern}) {
    try {
      read({reinterpret_cast<const char*>(data), size});
    } catch (const Error& error) {
      require(!error.message().empty());
    }
  }
  return 0;
}
