#include "watch/report/rank_state.hpp"

#include "coll/collective_team.hpp"
#include "comm/communicator.hpp"

namespace weft::watch {
namespace {

// In a job of up to this size, ranks with different peers get separate rows, which are easier to read.
constexpr int small_job = 8;
constexpr std::size_t most_compared = 64;

bool is_send(const Need& need) {
  return need.kind == Need::Kind::receive || need.kind == Need::Kind::credit ||
         need.kind == Need::Kind::partition;
}

void add_awaited(Row& row, const Need& need) {
  if (!need.team || need.rank == any_source) return;
  const ProcessId process = need.team->group->at(need.rank);
  if (process.job == need.team->endpoint.identity.self.job) row.awaited.add(process.rank);
}

void add_transfer(Row& row, const Need& need) {
  row.tags.add(need.tag);
  row.bytes.add(need.bytes);
  if (need.rank == any_source) return;
  const int size = need.team->size(), ahead = ((need.rank - need.team->rank) % size + size) % size;
  row.peers.add(need.rank);
  row.offset.add(ahead <= size / 2 ? ahead : ahead - size);
  add_awaited(row, need);
}

// Describes the first need and those like it: "MPI_Wait for a message from rank 2, tag 5, MPI_COMM_WORLD".
void describe_transfers(Row& row, std::string_view call, const std::vector<Need>& needs) {
  const Need& first = needs.front();
  bool has_others = false;
  for (const Need& need : needs) {
    const bool is_like = need.kind == first.kind && need.team == first.team &&
                         (need.rank == any_source) == (first.rank == any_source) &&
                         (need.tag == any_tag) == (first.tag == any_tag);
    if (is_like) add_transfer(row, need);
    has_others = has_others || !is_like;
  }
  const auto is_in_name = [&](std::string_view part) { return call.find(part) != std::string_view::npos; };
  const bool call_names_direction =
      !is_in_name("Sendrecv") && (is_in_name("Recv") || is_in_name("robe") || is_in_name("end"));
  const char* verb = first.kind == Need::Kind::service ? " while data moves to or from"
                     : is_send(first)                  ? (call_names_direction ? " to" : " for a send to")
                                      : (call_names_direction ? " from" : " for a message from");
  row.text += fmt::format("{} {}, {}, {}{}", verb,
                          first.rank == any_source ? "any rank" : std::string{peers_placeholder},
                          first.tag == any_tag ? "any tag" : std::string{tags_placeholder},
                          printable(first.team->label()), has_others ? ", and more" : "");
}

// A subteam that an algorithm uses has no call log, so the signature comes from the team that owns it.
const coll::CallSignature* signature_of(const Need& need) {
  const auto* team = dynamic_cast<const CollectiveTeam*>(need.team);
  while (team && team->calls().count() == 0) team = dynamic_cast<const CollectiveTeam*>(team->owner());
  return team && need.tag >= 0 ? team->calls().with_tag(need.tag) : nullptr;
}

const Team& top_level_team(const Team& team) {
  const auto* part = dynamic_cast<const CollectiveTeam*>(&team);
  return part && part->owner() ? top_level_team(*part->owner()) : team;
}

bool synchronises_all(coll::Kind kind) {
  using enum coll::Kind;
  return kind == barrier || kind == constructor || kind == allreduce || kind == allgather || kind == alltoall;
}

void add_members(RankSet& members, const Group& group) {
  constexpr int most_pieces = 64;
  RankSet found;
  int pieces = 0;
  for (const Group::Run& run : group.runs()) {
    if ((pieces += run.stride == 1 ? 1 : run.count) > most_pieces) return;
    if (run.stride == 1) found.add({run.first.rank, run.first.rank + run.count - 1});
    for (int i = 0; run.stride != 1 && i < run.count; ++i) found.add(run.first.rank + i * run.stride);
  }
  members.add(found);
}

void describe_collective_call(Row& row, std::string_view call, const std::vector<Need>& needs) {
  const Need& first = needs.front();
  for (const Need& need : needs) add_awaited(row, need);
  if (first.kind == Need::Kind::release) {
    row.text += " for a lock that another holds";
    return;
  }
  if (!first.team || call == "MPI_Finalize") return;
  const Team& team = top_level_team(*first.team);
  const coll::CallSignature* signature = signature_of(first);
  const bool is_started_earlier = call.starts_with("MPI_Wait") || call.starts_with("MPI_Test");
  if (signature && call == name_of(signature->kind))
    row.text = signature->describe();
  else if (signature && is_started_earlier)
    row.text += " for a nonblocking " + signature->describe();
  const bool is_on_window = call.starts_with("MPI_Win_");
  if (!is_on_window && (is_user_communicator(&team) || call.starts_with("MPI_File_")))
    row.text += " on " + printable(team.label());
  if (signature && synchronises_all(signature->kind) && !is_started_earlier &&
      team.group->is_within(team.endpoint.identity.self.job))
    add_members(row.members, *team.group);
}

const Team* communicator_with(Endpoint& endpoint, ContextId context) {
  for (const Team& team : endpoint.communicators)
    if (team.context == context) return &team;
  return nullptr;
}

// A hint if an unexpected message differs from the awaited one in only its communicator, source or tag.
std::optional<Row> near_miss(const Need& need, const Message& message) {
  const Team* team = communicator_with(need.team->endpoint, message.pattern.context);
  if (!team) return std::nullopt;
  const bool same_team = team == need.team;
  const bool same_sender = need.rank == any_source || need.team->group->at(need.rank) == message.sender->id();
  const bool same_tag = need.tag == any_tag || need.tag == message.pattern.tag;
  if (same_team + same_sender + same_tag != 2) return std::nullopt;
  Row hint{Row::Kind::hint};
  add_transfer(hint, {Need::Kind::message, team, message.pattern.source, message.pattern.tag, message.size});
  hint.text =
      fmt::format("an unmatched message from {} with {} ({}){}. Is {} wrong?", peers_placeholder,
                  tags_placeholder, bytes_placeholder, same_team ? "" : " on " + printable(team->label()),
                  !same_tag      ? "one of the tags"
                  : !same_sender ? "the source"
                                 : "one of the communicators");
  return hint;
}

std::optional<Row> hint_for(Endpoint& endpoint, std::string_view call, const std::vector<Need>& needs) {
  const std::vector<Message*> messages = endpoint.messenger.unexpected_messages();
  const auto some = [](const auto& all) { return std::span(all).first(std::min(all.size(), most_compared)); };
  for (const Need& need : some(needs)) {
    Row hint{Row::Kind::hint};
    if (need.kind == Need::Kind::credit) {
      add_transfer(hint, need);
      hint.text = fmt::format(
          "a small message that Weft's flow control keeps back, because {} has no room for more "
          "unreceived messages. Receive them sooner, or raise WEFT_UNEXPECTED_LIMIT.",
          peers_placeholder);
      return hint;
    }
    if (need.kind == Need::Kind::partition) {
      hint.text =
          fmt::format("a partitioned send whose partition {} was never marked with MPI_Pready.", need.bytes);
      return hint;
    }
    if (!is_user_communicator(need.team)) continue;
    const Settings& settings = endpoint.settings;
    if (need.kind == Need::Kind::receive && !call.starts_with("MPI_Ssend") && settings.check &&
        std::ranges::count(settings.check_skip, "buffering") == 0) {
      hint.text =
          "a send that waits for its receive, as any send may and as all do under --check. If the program "
          "runs without --check, it relies on buffering (check: buffering).";
      return hint;
    }
    if (need.kind == Need::Kind::receive && (call == "MPI_Send" || call == "MPI_Send_c")) {
      hint.bytes.add(need.bytes);
      hint.text = fmt::format(
          "a message of {}, too large for MPI_Send to buffer. With MPI_Sendrecv or MPI_Isend "
          "it would not wait for the receive.",
          bytes_placeholder);
      return hint;
    }
    if (need.kind != Need::Kind::message) continue;
    for (const Message* message : some(messages))
      if (auto found = near_miss(need, *message)) return found;
  }
  return std::nullopt;
}

void add_own(ReportTable& table, Endpoint& endpoint, Row row) {
  row.ranks.add(endpoint.identity.self.rank);
  if (!row.stack.empty()) row.site = innermost_site(row.stack);
  table.add(row);
}

void add_call(ReportTable& table, Endpoint& endpoint, Row row, std::string_view call,
              const std::vector<Need>& needs) {
  const auto add = [&](Row& own) {
    if (endpoint.identity.size <= small_job) own.text = own.words();
    add_own(table, endpoint, own);
  };
  const bool is_point_to_point = !needs.empty() && is_user_communicator(needs.front().team);
  if (!needs.empty()) (is_point_to_point ? describe_transfers : describe_collective_call)(row, call, needs);
  add(row);
  if (auto hint = hint_for(endpoint, call, needs)) add(*hint);
}

}  // namespace

ReportTable describe_rank_state(Endpoint& endpoint, const Observation& seen, const ThreadInspector& threads,
                                const Modules& modules) {
  const os::Nanoseconds now = endpoint.scheduler.now();
  ReportTable table;
  for (const Wait& wait : endpoint.progress.waits()) {
    const char* name = wait.call.name ? wait.call.name : "MPI_Init";
    Row row{.text = name, .stack = threads.stack_of(wait, modules)};
    row.time.add(now - wait.since);
    add_call(table, endpoint, std::move(row), name, record_of(wait.what).needs);
  }
  if (seen.state == Observation::State::waiting) return table;

  const Call call = endpoint.progress.trail().recent(0);
  if (seen.state == Observation::State::running) {
    add_call(table, endpoint, {Row::Kind::running, "running, and calling MPI"}, "", {});
    return table;
  }
  // A test call does not record its request, so the row lists the open transfers.
  WaitRecord open;
  if (std::string_view(call.name).find("robe") == std::string_view::npos)
    for (const Transfer* transfer : endpoint.messenger.open_transfers()) transfer->describe(open);
  std::stable_partition(open.needs.begin(), open.needs.end(),
                        [](const Need& need) { return is_user_communicator(need.team); });
  Row row{.kind = Row::Kind::polling,
          .text = fmt::format("a loop of {}", call.name),
          .stack = call_stack(modules, call.site)};
  row.time.add(seen.stall);
  add_call(table, endpoint, std::move(row), call.name, open.needs);
  return table;
}

ReportTable past_calls(Endpoint& endpoint, ContextId context, int sequence, const ThreadInspector& threads,
                       const Modules& modules) {
  // The call trail records no communicators, so a call gets a site only if all calls of its name share one.
  const auto only_site = [&](std::string_view name) {
    std::set<const void*> sites;
    for (const Call& call : endpoint.progress.trail().calls)
      if (call.name && name == call.name && !is_in_binding(modules, call.site)) sites.insert(call.site);
    return sites.size() == 1 ? site_of(modules, *sites.begin()) : "";
  };
  // A rank has a stack for the call if it still waits in it, or has failed in it.
  const auto stack_in = [&](const coll::CallSignature& call, int past) -> std::string {
    const bool has_failed =
        endpoint.dispute && endpoint.dispute->context == context && endpoint.dispute->sequence == past;
    for (const Wait& wait : endpoint.progress.waits())
      if (const WaitRecord record = record_of(wait.what);
          wait.call.name && std::string_view(wait.call.name).starts_with(name_of(call.kind)) &&
          (has_failed || (!record.needs.empty() && signature_of(record.needs.front()) == &call)))
        return threads.stack_of(wait, modules);
    return {};
  };
  ReportTable table;
  for (const Team& communicator : endpoint.communicators) {
    const CollectiveTeam* team = static_cast<const Communicator&>(communicator).collectives_with(context);
    if (!team) continue;
    for (int past = std::max(sequence - 3, 0); past <= sequence; ++past)
      if (const coll::CallSignature* call = team->calls().with_tag(past))
        add_own(table, endpoint,
                {.kind = Row::Kind::past_call,
                 .text = call->describe(),
                 .site = only_site(name_of(call->kind)),
                 .sequence = past,
                 .stack = stack_in(*call, past)});
  }
  return table;
}

void add_open_request(ReportTable& table, Endpoint& endpoint, const Request* work, const std::string& site) {
  Row hint{Row::Kind::hint, "a request", site};
  const WaitRecord record = work && !work->is_done() ? record_of(*work) : WaitRecord();
  if (!record.needs.empty() && is_user_communicator(record.needs.front().team)) {
    describe_transfers(hint, "", record.needs);
    hint.text += ',';
  }
  hint.text += " that was never completed";
  add_own(table, endpoint, std::move(hint));
}

void add_unreceived_messages(ReportTable& table, Endpoint& endpoint) {
  for (const Message* message : endpoint.messenger.unexpected_messages()) {
    const Team* team = communicator_with(endpoint, message->pattern.context);
    if (!team) continue;
    Row hint{Row::Kind::hint,
             fmt::format("a message from {} with {} ({}) on {} that was never received", peers_placeholder,
                         tags_placeholder, bytes_placeholder, printable(team->label()))};
    add_transfer(hint,
                 {Need::Kind::message, team, message->pattern.source, message->pattern.tag, message->size});
    add_own(table, endpoint, std::move(hint));
  }
}

}  // namespace weft::watch
