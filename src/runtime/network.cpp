#include "runtime/network.hpp"

#include <climits>

#include "bootstrap/job_variables.hpp"
#include "bootstrap/launchers.hpp"
#include "comm/bootstrap_collective.hpp"
#include "comm/recovery/recovery.hpp"
#include "comm/spawned_jobs.hpp"
#include "transport/ofi/ofi.hpp"
#include "transport/shm/shm.hpp"
#include "transport/tcp/tcp.hpp"
#include "transport/verbs/verbs.hpp"

namespace weft {
namespace {

// A lost peer fails the requests that name it. If the program goes on regardless, the job ends once a wait
// has been idle this long, which gives the launcher time to report the first cause.
constexpr os::Nanoseconds grace_after_loss = 1 * os::second;

// Published by a rank that cannot use its host's adapter, and by one that has dropped a translated setting.
constexpr std::string_view fall_back_key = "fall-back", dropped_key = "dropped";

// A rank warns only if its predecessor has not fallen back. That is the previous rank on its node, or for a
// node's first rank, the previous node's first. So a job whose ranks all fall back prints one line.
bool is_first_to_fall_back(Bootstrap& bootstrap, std::string_view key) {
  const Placement& placement = bootstrap.identity().placement;
  const int rank = bootstrap.identity().self.rank;
  const int node = placement.node_of(rank), index = placement.local_index(rank);
  if (node == 0 && index == 0) return true;
  return !bootstrap.look_up(index > 0 ? placement.rank_at(node, index - 1) : placement.rank_at(node - 1, 0),
                            key);
}

}  // namespace

Network::Network(Settings settings, Bootstrap& bootstrap, os::Scheduler& scheduler)
    : settings_(std::move(settings)), bootstrap_(bootstrap), scheduler_(scheduler) {}

Network::~Network() = default;

// A failure ends the job through the launcher: other ranks would wait for this one, and most fail alike.
void Network::open(Endpoint& endpoint, std::unique_ptr<Transport> only_transport) try {
  endpoint_ = &endpoint;
  endpoint.progress.add_observer(*this);
  if (only_transport) return add(std::move(only_transport));

  // The kernel is slow to spread out ranks that keep yielding, so each moves to its own share of the cores.
  if (endpoint.progress.is_oversubscribed()) endpoint.progress.cpu_share().move_into();

  const auto& allowed = settings_.transports;
  const bool memory_suffices =
      identity().placement.node_count() == 1 && !allowed.empty() && allowed[0] == "shm";
  const bool needs_fabrics = identity().size > 1 && !memory_suffices;
  for (const std::string& name : allowed) {
    if (name == "shm")
      open_shared_memory();
    else if (needs_fabrics)
      open_fabric(name);
  }
  if (!needs_fabrics) return;

  has_fabrics_ = true;
  const bool is_served = identity().placement.node_count() == 1 && node_memory_;
  if (!is_served && fabrics().empty())
    fail(ErrorClass::other, "WEFT_TRANSPORTS allows nothing that can carry this job on {}{}", identity().host,
         open_failures_.empty() ? ": shared memory does not reach other nodes; add tcp or verbs"
                                : open_failures_);
  for (const Transport* fabric : fabrics()) bootstrap_.publish(fabric->name(), fabric->address());
  const std::string_view used = fabrics().empty() ? "shm" : fabrics().front()->name();
  const bool prefers_ofi = std::ranges::find(allowed, "ofi") < std::ranges::find(allowed, used);
  const std::string_view unused_adapter = prefers_ofi ? ofi_adapter_name() : "";
  if (!unused_adapter.empty()) bootstrap_.publish(fall_back_key, used);
  if (!dropped_note_.empty()) bootstrap_.publish(dropped_key, used);
  bootstrap_.fence();
  if (!dropped_note_.empty() && is_first_to_fall_back(bootstrap_, dropped_key)) say(dropped_note_);
  if (!unused_adapter.empty() && is_first_to_fall_back(bootstrap_, fall_back_key))
    say(
        fmt::format("warning: the {} adapter of {} cannot be used through libfabric, so messages go over {}, "
                    "which is slower{}",
                    unused_adapter, identity().host, used, open_failures_));
  secrets_[identity().self.job] = bootstrap_.secret();
  endpoint.progress.poll();  // a transport accepts connections from its first poll
} catch (const std::exception&) {
  bootstrap_.abort(1, current_error().message());
}

void Network::open_shared_memory() {
  if (node_memory_) return;
  node_memory_ = open_node_memory(identity(), endpoint_->node_policy, scheduler_, bootstrap_.node_memory());
  endpoint_->node_memory = node_memory_.get();
  endpoint_->progress.share_yield_times(node_memory_->yield_times());
  endpoint_->progress.show_activity_in(node_memory_->own_activity());
  add(open_shm(*node_memory_, settings_));
}

void Network::open_fabric(std::string_view name) try {
  for (const auto& transport : transports_)
    if (transport->name() == name) return;
  std::string why_not;
  std::unique_ptr<Transport> fabric;
  if (name == "tcp") fabric = open_tcp(*this);
  if (name == "ofi") fabric = open_ofi(*this, why_not);
  if (name == "verbs") fabric = open_verbs(*this, why_not);
  if (fabric)
    add(std::move(fabric));
  else
    open_failures_ += fmt::format("; {}: {}", name, why_not);
} catch (const Error& error) {
  if (!drop_translated_settings(name, error)) throw;
  open_fabric(name);
}

// Only a setting that the user wrote for Weft may stop the job. False if `fabric` has no other kind.
bool Network::drop_translated_settings(std::string_view fabric, const Error& error) {
  std::string origins;
  const auto drop = [&]<class Value>(const char* name, Value& value, const Value& unset) {
    const std::string_view record = environment_text((job_variable::origin_of + std::string(name)).c_str());
    const std::string translated = std::string(environment_text(name)) + ' ';
    if (value == unset || !record.starts_with(translated)) return;
    value = unset;
    origins += fmt::format("{}{}", origins.empty() ? "" : " with ", record.substr(translated.size()));
  };
  if (fabric == "ofi") drop("WEFT_OFI_PROVIDER", settings_.ofi_provider, {});
  if (fabric == "verbs") drop("WEFT_DEVICES", settings_.devices, {});
  if (fabric == "verbs") drop("WEFT_VERBS_GID_INDEX", settings_.verbs_gid_index, Size{-1});
  if (origins.empty()) return false;
  dropped_note_ += fmt::format("{}{} is ignored on {}: {}", dropped_note_.empty() ? "" : "; ", origins,
                               identity().host, error.message());
  return true;
}

void Network::add(std::unique_ptr<Transport> transport) {
  transports_.reserve(transports_.size() + 1);  // so that both lists get it, or neither
  endpoint_->progress.add_transport(*transport);
  transports_.push_back(std::move(transport));
}

std::vector<Transport*> Network::fabrics() const {
  std::vector<Transport*> found;
  for (const auto& transport : transports_)
    if (transport->name() != "shm") found.push_back(transport.get());
  return found;
}

Route Network::route_to(ProcessId process) {
  if (process == identity().self) {
    if (!loopback_) {
      std::unique_ptr<Transport> opened = open_loopback(process);
      endpoint_->progress.add_transport(*opened);
      loopback_ = std::move(opened);
    }
    return {*loopback_, *loopback_->connect(process)};
  }
  for (const auto& transport : transports_)
    if (Link* link = transport->connect(process)) return {*transport, *link};
  fail(ErrorClass::other,
       "no transport that WEFT_TRANSPORTS allows leads from {} to rank {}{}; allow tcp too", identity().host,
       process.rank, open_failures_);
}

std::optional<std::string> Network::secret_of(JobId job) {
  const auto found = secrets_.find(job);
  return found == secrets_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::string> Network::address_of(ProcessId process, std::string_view transport) {
  if (process.job == identity().self.job && asks_launcher_)
    return bootstrap_.look_up(process.rank, transport);
  const auto found = addresses_.find({process, std::string(transport)});
  return found == addresses_.end() ? std::nullopt : std::optional(found->second);
}

// Allocates nothing, since memory may be what has run out.
void Network::abort_job(std::string_view part) {
  std::array<char, 1 * KiB> text;
  const auto written =
      fmt::format_to_n(text.data(), text.size(), "rank {} on {} cannot go on: {} failed: {}",
                       identity().self.rank, identity().host, part, current_error().message());
  bootstrap_.abort(1, {text.data(), written.out});
}

// A program may spawn or accept jobs without end. It may also still have a group of a job that it has
// disconnected from, so the addresses of the latest jobs stay.
void Network::forget_past_jobs() {
  constexpr std::size_t latest_jobs = 16;
  for (std::size_t index = 0; index < other_jobs_.size(); ++index) {
    const JobId job = other_jobs_[index];
    if (is_connected_to(*endpoint_, job)) continue;
    const auto first = addresses_.lower_bound({{job, 0}, ""});
    const auto end = addresses_.lower_bound({{job, INT_MAX}, ""});
    bool is_gone = true;
    for (auto at = first; at != end; ++at) is_gone &= endpoint_->messenger.forget(at->first.first);
    if (!is_gone || index + latest_jobs >= other_jobs_.size()) continue;
    addresses_.erase(first, end);
    secrets_.erase(job);
    other_jobs_.erase(other_jobs_.begin() + static_cast<long>(index--));
  }
}

std::string Network::endpoint_address() {
  forget_past_jobs();
  if (!has_fabrics_) {
    for (const std::string& name : settings_.transports)
      if (name != "shm") open_fabric(name);
    if (!dropped_note_.empty() && identity().self.rank == 0) say(dropped_note_);
    secrets_[identity().self.job] = bootstrap_.secret();
    has_fabrics_ = true;
    endpoint_->progress.poll();
  }
  if (fabrics().empty())
    fail(ErrorClass::other, "talking to another job needs tcp or verbs in WEFT_TRANSPORTS{}", open_failures_);
  return std::string(PackBuffer().put_text(secrets_[identity().self.job]).append(fabric_addresses()).bytes());
}

PackBuffer Network::fabric_addresses() const {
  PackBuffer addresses;
  for (const Transport* fabric : fabrics()) addresses.put_text(fabric->name()).put_text(fabric->address());
  return addresses;
}

void Network::add_process(ProcessId process, std::string_view endpoint_address) {
  if (process.job == identity().self.job) return;
  PackBuffer fields{std::string(endpoint_address)};
  if (!secrets_.contains(process.job)) other_jobs_.push_back(process.job);
  secrets_[process.job] = fields.take_text();
  add_addresses(process, std::move(fields));
}

void Network::add_addresses(ProcessId process, PackBuffer fabric_addresses) {
  while (!fabric_addresses.empty()) {
    std::string transport = fabric_addresses.take_text();
    addresses_[{process, std::move(transport)}] = fabric_addresses.take_text();
  }
}

void Network::exchange_addresses(BootstrapCollective& job) {
  PackBuffer own;
  if (!bootstrap_.is_supervised()) own.put_text(fabric_addresses().bytes());
  exchanged_ = job.broadcast(0, job.gather(0, std::move(own)));
}

void Network::close() {
  // An announcement may have been on its way to a rank that has exited.
  if (!endpoint_->recovery->has_announced()) end_job_if_peer_is_lost();
  is_closing_ = true;
  // Not short-circuited: a peer may wait for one transport to close while this process waits for another.
  const auto all_closed = [&] {
    bool closed = true;
    for (const auto& transport : transports_) closed &= transport->close();
    return closed;
  };
  endpoint_->progress.wait_until(Awaited({Need::Kind::service}), all_closed);
  report();
}

void Network::reopen() {
  is_closing_ = false;
  PackBuffer exchanged = std::exchange(exchanged_, {});
  asks_launcher_ = asks_launcher_ && exchanged.empty();
  for (int rank = 0; !exchanged.empty(); ++rank)
    add_addresses({identity().self.job, rank}, PackBuffer(exchanged.take_text()));
  for (const auto& transport : transports_) transport->reopen();
}

void Network::report() {
  if (!settings_.report || std::exchange(has_reported_, true)) return;
  const Identity& own = identity();
  if (own.self.rank == 0)
    say(fmt::format("Weft {}, {} ranks on {} nodes", WEFT_VERSION, own.size, own.placement.node_count()));
  for (const auto& transport : transports_) {
    for (const Traffic& traffic : transport->traffic()) {
      if (traffic.messages == 0 && traffic.bytes == 0) continue;
      say(fmt::format("rank {} on {}: {}{}{}: {} messages, {} bytes sent", own.self.rank, own.host,
                      transport->name(), traffic.rail.empty() ? "" : " ", traffic.rail, traffic.messages,
                      traffic.bytes));
    }
  }
}

void Network::on_stall(const Call&, const Waitable&, os::Nanoseconds idle) {
  if (idle >= grace_after_loss && !is_closing_) end_job_if_peer_is_lost();
}

void Network::end_job_if_peer_is_lost() {
  if (const Peer* lost = endpoint_->messenger.lost_peer()) bootstrap_.abort(1, lost->failure->message());
}

}  // namespace weft
