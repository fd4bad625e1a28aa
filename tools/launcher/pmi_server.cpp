#include "launcher/pmi_server.hpp"

#include <algorithm>
#include <climits>
#include <utility>

#include "base/error.hpp"
#include "bootstrap/launchers.hpp"
#include "watch/status/page.hpp"

namespace weft::launcher {
namespace {

// The socket does not block, so a rank that asks without reading loses answers and stalls only itself.
void reply(const os::Descriptor& socket, const std::string& line, int enclosed = -1) {
  os::send_with_descriptor(socket.get(), line + '\n', enclosed);
}

}  // namespace

PmiServer::PmiServer(const Plan& plan, int node, Receiver report)
    : plan_(plan),
      node_(node),
      report_(std::move(report)),
      door_(plan.secret),
      members_(plan.placement.ranks_on(node)),
      seating_(plan.placement.ranks_on(node)) {
  for (int local = 0; local < std::ssize(members_); ++local)
    members_[local].rank = plan.placement.rank_at(node, local);
  values_["PMI_process_mapping"] = plan.placement.text();
}

os::Descriptor PmiServer::open_session(int local_rank, const os::CpuSet* cpus) {
  auto [ours, theirs] = os::stream_pair();
  make_nonblocking(ours.get());
  members_[local_rank].inherited.socket = std::move(ours);
  members_[local_rank].cpus = cpus;
  return std::move(theirs);
}

void PmiServer::watch(Poller& poller) {
  // Counted here, and not before the ranks start, so that it overlaps with their loading.
  if (cores_ == 0) {
    os::CpuSet cpus;
    for (const Member& member : members_)
      if (member.cpus) cpus |= *member.cpus;
    cores_ = os::usable_cores(cpus.count() > 0 ? cpus : os::CpuSet::allowed());
  }
  for (Member& member : members_)
    for (Session* session : {&member.inherited, &member.knocked})
      poller.on_readable(session->socket.get(), [this, &member, session] { read(member, *session); });
  poller.on_readable(door_.descriptor(), [this] { admit(); });
}

const Attendance& PmiServer::catch_up(int local_rank) {
  Member& member = members_[local_rank];
  for (Session* session : {&member.inherited, &member.knocked})
    while (read(member, *session)) continue;
  return member.attendance;
}

void PmiServer::admit() {
  while (auto visitor = door_.admit(os::Wait::no)) {
    const int rank = visitor->knock.number("rank", 0, plan_.placement.rank_count() - 1);
    if (plan_.placement.node_of(rank) != node_) continue;
    const int local = plan_.placement.local_index(rank);
    make_nonblocking(visitor->socket.get());
    if (const Attendance& before = catch_up(local); before.in_mpi) {
      // After a crash the job is about to end, and a wrapper's next program is refused.
      if (before.hung_up_at == never) reply(visitor->socket, "cmd=welcome taken=1");
      continue;
    }
    members_[local].knocked = {std::move(visitor->socket)};
    welcome(local, visitor->knock.number("cpu", -1, INT_MAX));
  }
}

void PmiServer::welcome(int local_rank, int current_cpu) {
  Member& member = members_[local_rank];
  join(member);
  SharedMemory& memory = memories_[member.attendance.joins];
  if (!memory.file) memory.file = create_node_memory();
  const bool fits = std::ssize(members_) <= cores_;
  const int seat =
      fits ? seating_.seat(local_rank, current_cpu, member.cpus ? *member.cpus : os::CpuSet::allowed()) : -1;
  reply(member.knocked.socket,
        fmt::format("cmd=welcome job={} rank={} size={} appnum={} cores={} cpu={} placement={}", plan_.job,
                    member.rank, plan_.placement.rank_count(), plan_.program_of(member.rank), cores_, seat,
                    plan_.placement.text()),
        memory.file.get());
}

void PmiServer::see_off(Member& member) {
  member.attendance.in_mpi = false;
  const auto memory = memories_.find(member.attendance.joins);
  if (memory != memories_.end() && ++memory->second.leavers == members_.size()) memories_.erase(memory);
}

std::string PmiServer::last_calls(int local_rank) const {
  const auto memory = memories_.find(attendance(local_rank).joins);
  if (memory == memories_.end() || !attendance(local_rank).in_mpi) return {};
  const auto pages = watch::StatusPages::find(memory->second.file.get(), static_cast<int>(members_.size()));
  if (pages.count() == 0) return {};
  return pages[local_rank].describe_last_calls(plan_.launcher.substr(0, plan_.launcher.rfind('/')) + "/weft");
}

void PmiServer::join(Member& member) {
  if (std::exchange(member.attendance.in_mpi, true)) return;
  if (++member.attendance.joins <= most_joins_) return;
  most_joins_ = member.attendance.joins;
  report_({Kind::joined, node_, member.rank, most_joins_});
}

// False if there was nothing to read.
bool PmiServer::read(Member& member, Session& session) {
  const auto received =
      session.socket ? os::receive_with_descriptor(session.socket.get(), os::Wait::no) : std::nullopt;
  if (!received) return false;
  if (received->bytes.empty()) {
    // A Weft rank has no use for its PMI_FD, and may close it.
    const bool was_in_use = &session == &member.knocked || !member.knocked.socket;
    if (was_in_use && member.attendance.in_mpi)
      member.attendance.hung_up_at = std::min(member.attendance.hung_up_at, now());
    session = {};
    return false;
  }
  try {
    session.reader.add(received->bytes);
    while (const auto request = session.reader.next()) serve(member, session, *request);
  } catch (const Error& error) {
    session = {};
    report_({Kind::failed, node_, member.rank, 1, plan_.describe(member.rank) + ": " + error.message()});
  }
  return true;
}

void PmiServer::serve(Member& member, Session& session, const pmi::Line& request) {
  const std::string_view command = request.command();
  if (command == "goodbye")
    see_off(member);
  else if (command == "barrier_in")
    enter_fence(member, session);
  else if (command == "abort")
    abort(member, request);
  else if (const auto line = answer(member, request))
    reply(session.socket, *line);
  else
    fail(ErrorClass::other, "mpiexec does not serve the PMI request '{:.80}'", request.text());
}

std::optional<std::string> PmiServer::answer(Member& member, const pmi::Line& request) {
  const std::string_view command = request.command();
  if (command == "put") {
    values_[std::string(request.field("key"))] = request.field("value");
    Encoder encode(fresh_values_);
    encode(request.field("key"));
    encode(request.field("value"));
    return "cmd=put_result rc=0 msg=success";
  }
  if (command == "get") {
    const auto found = values_.find(std::string(request.field("key")));
    if (found == values_.end()) return "cmd=get_result rc=-1 msg=key_not_found value=unknown";
    return "cmd=get_result rc=0 msg=success value=" + found->second;
  }
  if (command == "init") {
    join(member);
    return fmt::format("cmd=response_to_init pmi_version=1 pmi_subversion=1 rc={}",
                       request.field("pmi_version") == "1" ? 0 : -1);
  }
  if (command == "finalize") {
    member.attendance.in_mpi = false;
    return "cmd=finalize_ack rc=0";
  }
  if (command == "get_maxes") return "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024";
  if (command == "get_appnum") return fmt::format("cmd=appnum rc=0 appnum={}", plan_.program_of(member.rank));
  if (command == "get_my_kvsname")
    return fmt::format("cmd=my_kvsname rc=0 kvsname=weft_{}", static_cast<unsigned>(plan_.job));
  if (command == "get_universe_size")
    return fmt::format("cmd=universe_size rc=0 size={}", plan_.placement.rank_count());
  return std::nullopt;
}

void PmiServer::enter_fence(Member& member, Session& session) {
  if (std::exchange(member.in_fence, &session) || ++fenced_ < members_.size()) return;
  fenced_ = 0;
  report_({.kind = Kind::fence, .node = node_, .data = std::exchange(fresh_values_, "")});
}

void PmiServer::store(const Message& values) {
  for (Decoder decode(values.data); !decode.at_end();) {
    std::string key;
    decode(key);
    decode(values_[key]);
  }
  if (values.value == 0) return;
  for (Member& member : members_)
    if (const Session* session = std::exchange(member.in_fence, nullptr))
      reply(session->socket, "cmd=barrier_out rc=0");
}

void PmiServer::release_aborted() {
  for (Member& member : members_)
    if (member.attendance.aborted && member.knocked.socket) {
      reply(member.knocked.socket, "cmd=abort_ack");
      member.knocked = {};
    }
}

void PmiServer::abort(Member& member, const pmi::Line& request) {
  const int code = request.number("exitcode", INT_MIN, INT_MAX);
  std::string words = pmi::from_hex(request.field("report"));
  if (words.empty())
    words = fmt::format("{} aborted the job with code {}", plan_.describe(member.rank), code);
  member.attendance.aborted = true;
  report_({Kind::aborted, node_, member.rank, abort_status(code), std::move(words)});
}

}  // namespace weft::launcher
