#include "launcher/pmi_server.hpp"

#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/launchers.hpp"
#include "launcher/environment.hpp"
#include "launcher/stack_service.hpp"
#include "watch/status/page.hpp"

namespace weft::launcher {
namespace {

// The socket does not block, so a rank that asks without reading loses answers and stalls only itself.
void reply(const os::Descriptor& socket, const std::string& line, int enclosed = -1) {
  os::send_with_descriptor(socket.get(), line + '\n', enclosed);
}

void append_value(std::string& encoded, std::string_view key, std::string_view value) {
  Encoder encode(encoded);
  encode(key);
  encode(value);
}

std::string contact_key(int node) { return fmt::format("weft-agent-{}", node); }

// The rank whose pmi::Client::publish has made this key, which is "weft.NAME.RANK.PIECE".
std::optional<Size> publisher_of(std::string_view key) {
  key = key.substr(0, key.rfind('.'));
  return parse_integer(key.substr(key.rfind('.') + 1));
}

}  // namespace

PmiServer::PmiServer(const Plan& plan, int node, Receiver report)
    : plan_(plan),
      node_(node),
      report_(std::move(report)),
      listener_(plan.secret),
      clients_(plan.placement.ranks_on(node)),
      start_cpus_(plan.placement.ranks_on(node)),
      exchange_(plan, node, report_, [this](const Message& addresses) { on_fetched(addresses); }) {
  for (int local = 0; local < std::ssize(clients_); ++local)
    clients_[local].rank = plan.placement.rank_at(node, local);
  values_["PMI_process_mapping"] = plan.placement.text();
  if (plan.tolerates_faults) deaths_.emplace(plan.placement.rank_count());
}

os::Descriptor PmiServer::open_session(int local_rank, const os::CpuSet* cpus) {
  auto [ours, theirs] = os::stream_pair();
  make_nonblocking(ours.get());
  clients_[local_rank].inherited.socket = std::move(ours);
  clients_[local_rank].cpus = cpus;
  return std::move(theirs);
}

void PmiServer::watch(Poller& poller) {
  // The cores are counted here, and not before the ranks start, so that this overlaps with their loading.
  if (cores_ == 0) {
    os::CpuSet cpus;
    for (const Client& client : clients_)
      if (client.cpus) cpus |= *client.cpus;
    cores_ = os::usable_cores(cpus.count() > 0 ? cpus : os::CpuSet::allowed());
  }
  for (Client& client : clients_)
    for (Session* session : {&client.inherited, &client.connected})
      poller.on_readable(session->socket.get(), [this, &client, session] { read(client, *session); });
  poller.on_readable(listener_.descriptor(), [this] { accept(); });
  exchange_.watch(poller);
}

const MpiState& PmiServer::read_pending(int local_rank) {
  Client& client = clients_[local_rank];
  for (Session* session : {&client.inherited, &client.connected})
    while (read(client, *session)) continue;
  return client.mpi_state;
}

void PmiServer::accept() {
  while (auto connection = listener_.accept(os::Blocking::no)) {
    if (connection->request.field("wants") == "slots") {
      spawned_jobs_.add(std::move(connection->socket));
      continue;
    }
    const int rank = connection->request.number("rank", 0, plan_.placement.rank_count() - 1);
    if (plan_.placement.node_of(rank) != node_) continue;
    const int local = plan_.placement.local_index(rank);
    make_nonblocking(connection->socket.get());
    if (const MpiState& before = read_pending(local); before.in_mpi) {
      // The rank is in MPI, so this is a program that it runs, which becomes a singleton. If the rank has
      // crashed instead, the job is about to end and the program gets no reply.
      if (before.disconnected_at == never) reply(connection->socket, "cmd=accepted rank_in_use=1");
      continue;
    }
    clients_[local].connected = {std::move(connection->socket)};
    send_identity(local, connection->request.number("cpu", -1, INT_MAX));
  }
}

void PmiServer::send_identity(int local_rank, int current_cpu) {
  Client& client = clients_[local_rank];
  note_init(client);
  ucred program{};
  socklen_t size = sizeof program;
  ::getsockopt(client.connected.socket.get(), SOL_SOCKET, SO_PEERCRED, &program, &size);
  client.mpi_state.pid = program.pid;
  SharedMemory& memory = memories_[client.mpi_state.init_count];
  if (!memory.file) memory.file = create_node_memory();
  const bool fits = std::ssize(clients_) <= cores_;
  const int start_cpu =
      fits ? start_cpus_.assign(local_rank, current_cpu, client.cpus ? *client.cpus : os::CpuSet::allowed())
           : -1;
  reply(client.connected.socket,
        fmt::format("cmd=accepted job={} rank={} size={} universe={} appnum={} cores={} cpu={} tolerant={} "
                    "placement={}",
                    plan_.job, client.rank, plan_.placement.rank_count(), plan_.universe_size,
                    plan_.program_of(client.rank), cores_, start_cpu, plan_.tolerates_faults,
                    plan_.placement.text()),
        memory.file.get());
}

void PmiServer::note_finalize(Client& client) {
  client.mpi_state.in_mpi = client.mpi_state.may_die = false;
  const auto memory = memories_.find(client.mpi_state.init_count);
  if (memory != memories_.end() && ++memory->second.finalized_ranks == clients_.size())
    memories_.erase(memory);
}

std::string PmiServer::last_calls(int local_rank) const {
  const auto memory = memories_.find(mpi_state(local_rank).init_count);
  if (memory == memories_.end() || !mpi_state(local_rank).in_mpi) return {};
  const auto pages = watch::StatusPages::find(memory->second.file.get(), static_cast<int>(clients_.size()));
  if (pages.count() == 0) return {};
  return pages[local_rank].describe_last_calls(weft_tool_of(plan_));
}

void PmiServer::note_init(Client& client) {
  if (std::exchange(client.mpi_state.in_mpi, true)) return;
  if (++client.mpi_state.init_count <= most_inits_) return;
  most_inits_ = client.mpi_state.init_count;
  if (deaths_) deaths_->log().is_job_over = false;
  report_({Kind::initialized, node_, client.rank, most_inits_});
}

// Weft's library sends PMI's "init" only with WEFT_BOOTSTRAP=pmi, so otherwise the sender is another MPI.
void PmiServer::warn_of_other_library(int rank) {
  const Environment environment = environment_for(plan_, plan_.programs[plan_.program_of(rank)], false);
  if (plan_.keeps_library || environment.get("WEFT_BOOTSTRAP") == "pmi") return;
  report_({.kind = Kind::note,
           .data =
               "a program runs on its own MPI library, and not on Weft: it is linked statically, or a script "
               "has replaced LD_PRELOAD and must add to it instead. Give --keep-library if that is meant"});
}

// False if there was nothing to read.
bool PmiServer::read(Client& client, Session& session) {
  const auto received =
      session.socket ? os::receive_with_descriptor(session.socket.get(), os::Blocking::no) : std::nullopt;
  if (!received) return false;
  if (received->bytes.empty()) {
    // A Weft rank does not use its PMI_FD, so closing that one means nothing.
    const bool was_in_use = &session == &client.connected || !client.connected.socket;
    if (was_in_use && client.mpi_state.in_mpi)
      client.mpi_state.disconnected_at = std::min(client.mpi_state.disconnected_at, now());
    session = {};
    return false;
  }
  try {
    session.reader.add(received->bytes);
    while (const auto request = session.reader.next()) serve(client, session, *request);
  } catch (const Error& error) {
    session = {};
    report_({Kind::failed, node_, client.rank, 1, plan_.describe(client.rank) + ": " + error.message()});
  }
  return true;
}

void PmiServer::serve(Client& client, Session& session, const pmi::Line& request) {
  const std::string_view command = request.command();
  const bool is_weft = &session == &client.connected;
  // Where programs run in turn, one node may be a program ahead of another, and must not replace its keys.
  const auto key = [&] {
    return is_weft ? fmt::format("{}/{}", client.mpi_state.init_count % 2, request.field("key"))
                   : std::string(request.field("key"));
  };
  if (is_weft && deaths_ && serve_fault_tolerance(client, request)) return;
  if (command == "finalize_no_ack")
    note_finalize(client);
  else if (command == "put")
    put(session, is_weft, key(), request.field("value"));
  else if (command == "get")
    get(session, is_weft, key());
  else if (command == "barrier_in")
    enter_fence(client, session);
  else if (command == "abort")
    abort(client, request);
  else if (const auto line = answer(client, request))
    reply(session.socket, *line);
  else
    fail(ErrorClass::other, "mpiexec does not serve the PMI request '{:.80}'", request.text());
}

// False for any other request.
bool PmiServer::serve_fault_tolerance(Client& client, const pmi::Line& request) {
  const std::string_view command = request.command();
  if (command == "watch_deaths") {
    client.mpi_state.may_die = true;
    if (!std::exchange(has_started_rank_, true)) report_({Kind::started, node_});
    reply(client.connected.socket, "cmd=deaths", deaths_->descriptor());
  } else if (command == "job_over") {
    if (!deaths_->log().is_job_over) report_({Kind::job_over, node_, 0, client.mpi_state.init_count});
    announce_job_over(client.mpi_state.init_count);
  } else if (command == "limit_abort") {
    client.aborted_ranks.push_back(request.number("rank", 0, plan_.placement.rank_count() - 1));
  } else {
    return false;
  }
  return true;
}

void PmiServer::announce_deaths(const std::vector<int>& ranks) {
  bool is_news = false;
  for (const int rank : ranks) is_news |= deaths_->add(rank);
  if (is_news) wake_ranks();
}

// Where programs run in turn, this node may have begun the next.
void PmiServer::announce_job_over(int init_count) {
  if (init_count == most_inits_ && !deaths_->log().is_job_over.exchange(true)) wake_ranks();
}

// A rank that computes does not read these lines. A few are enough, and many could crowd out a reply.
void PmiServer::wake_ranks() {
  for (const Client& client : clients_) {
    int unread = 0;
    if (client.mpi_state.may_die && ::ioctl(client.connected.socket.get(), TIOCOUTQ, &unread) == 0 &&
        unread < 16 * KiB)
      reply(client.connected.socket, "");
  }
}

std::optional<std::string> PmiServer::answer(Client& client, const pmi::Line& request) {
  const std::string_view command = request.command();
  if (command == "init") {
    note_init(client);
    warn_of_other_library(client.rank);
    return fmt::format("cmd=response_to_init pmi_version=1 pmi_subversion=1 rc={}",
                       request.field("pmi_version") == "1" ? 0 : -1);
  }
  if (command == "finalize") {
    client.mpi_state.in_mpi = false;
    return "cmd=finalize_ack rc=0";
  }
  if (command == "get_maxes") return "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024";
  if (command == "get_appnum") return fmt::format("cmd=appnum rc=0 appnum={}", plan_.program_of(client.rank));
  if (command == "get_my_kvsname")
    return fmt::format("cmd=my_kvsname rc=0 kvsname=weft_{}", static_cast<unsigned>(plan_.job));
  if (command == "get_universe_size")
    return fmt::format("cmd=universe_size rc=0 size={}", plan_.universe_size > 0 ? plan_.universe_size : -1);
  return std::nullopt;
}

void PmiServer::put(Session& session, bool is_weft, const std::string& key, std::string_view value) {
  values_[key] = value;
  if (is_weft)
    addresses_[key] = value;
  else
    append_value(new_values_, key, value);
  reply(session.socket, "cmd=put_result rc=0 msg=success");
}

void PmiServer::get(Session& session, bool is_weft, const std::string& key) {
  if (const std::optional<int> node = is_weft ? node_to_fetch(key) : std::nullopt) {
    session.awaited_key = key;
    return exchange_.fetch(*node, values_[contact_key(*node)]);
  }
  const auto found = values_.find(key);
  reply(session.socket, found == values_.end() ? "cmd=get_result rc=-1 msg=key_not_found value=unknown"
                                               : "cmd=get_result rc=0 msg=success value=" + found->second);
}

std::optional<int> PmiServer::node_to_fetch(std::string_view key) const {
  const Size rank = publisher_of(key).value_or(-1);
  if (rank < 0 || rank >= plan_.placement.rank_count()) return std::nullopt;
  const int node = plan_.placement.node_of(static_cast<int>(rank));
  const auto contact = values_.find(contact_key(node));
  const bool has_contact = contact != values_.end() && !contact->second.empty();
  return has_contact && node != node_ && !fetched_nodes_.contains(node) ? std::optional(node) : std::nullopt;
}

void PmiServer::add_values(std::string_view encoded) {
  for (Decoder decode(encoded); !decode.at_end();) {
    std::string key;
    decode(key);
    decode(values_[key]);
  }
}

void PmiServer::on_fetched(const Message& addresses) {
  add_values(addresses.data);
  fetched_nodes_.insert(addresses.value);
  for (Client& client : clients_)
    if (Session& session = client.connected; !session.awaited_key.empty())
      get(session, /*is_weft=*/true, std::exchange(session.awaited_key, ""));
}

void PmiServer::enter_fence(Client& client, Session& session) {
  if (std::exchange(client.in_fence, &session) || ++fenced_ < clients_.size()) return;
  fenced_ = 0;
  if (!addresses_.empty() && plan_.placement.node_count() > 1) {
    std::string encoded;
    for (const auto& [key, value] : addresses_) append_value(encoded, key, value);
    const std::string contact = exchange_.publish(encoded);
    append_value(new_values_, contact_key(node_), contact);
    if (contact.empty()) new_values_ += encoded;
  }
  report_({.kind = Kind::fence, .node = node_, .data = std::exchange(new_values_, "")});
}

void PmiServer::store(const Message& values) {
  add_values(values.data);
  if (values.value == 0) return;
  fetched_nodes_.clear();
  for (Client& client : clients_)
    if (const Session* session = std::exchange(client.in_fence, nullptr))
      reply(session->socket, "cmd=barrier_out rc=0");
}

void PmiServer::release_aborted() {
  for (Client& client : clients_)
    if (client.mpi_state.aborted && client.connected.socket) {
      reply(client.connected.socket, "cmd=abort_ack");
      client.connected = {};
    }
}

void PmiServer::abort(Client& client, const pmi::Line& request) {
  const int code = request.number("exitcode", INT_MIN, INT_MAX);
  std::string text = pmi::from_hex(request.field("report"));
  if (text.empty()) text = fmt::format("{} aborted the job with code {}", plan_.describe(client.rank), code);
  if (!client.aborted_ranks.empty()) {
    std::string data = encode_ranks(client.aborted_ranks);
    Encoder encode(data);
    encode(text);
    return report_({Kind::abort_ranks, node_, client.rank, abort_status(code), std::move(data)});
  }
  client.mpi_state.aborted = true;
  report_({Kind::aborted, node_, client.rank, abort_status(code), std::move(text)});
}

}  // namespace weft::launcher
