#include "launcher/mapping.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/launchers.hpp"
#include "launcher/host_choice.hpp"

namespace weft::launcher {
namespace {

// Adds `count` slots, one to each host in turn. `limit` gives a host's most.
void add_slots_in_turn(HostList& hosts, Size count, FunctionRef<int(std::size_t)> limit) {
  for (Size before = -1; count > 0 && count != before;) {
    before = count;
    for (std::size_t host = 0; host < hosts.size() && count > 0; ++host) {
      if (hosts[host].slots >= limit(host)) continue;
      ++hosts[host].slots;
      --count;
    }
  }
}

// Gives each rank's host: it fills the slots of a host list in order, and starts over when all are used.
class SlotAllocator {
 public:
  // Every host has a slot.
  SlotAllocator(HostList hosts, bool by_node) : hosts_(std::move(hosts)), by_node_(by_node) {}

  const HostEntry& next() {
    if (!by_node_) {
      if (used_ == hosts_[current_].slots) advance(0);
      ++used_;
      return hosts_[current_];
    }
    // With `by_node_`, `used_` counts passes through the hosts. A host with no slot left is skipped.
    for (std::size_t skipped = 0; hosts_[current_].slots <= used_; ++skipped)
      advance(skipped < hosts_.size() ? used_ + is_last_host() : 0);
    const HostEntry& host = hosts_[current_];
    advance(used_ + is_last_host());
    return host;
  }

 private:
  bool is_last_host() const { return current_ + 1 == hosts_.size(); }
  void advance(int used) {
    current_ = is_last_host() ? 0 : current_ + 1;
    used_ = used;
  }

  HostList hosts_;
  bool by_node_;
  std::size_t current_ = 0;
  int used_ = 0;
};

class Mapper {
 public:
  Mapper(Options& options, const Environment& environment, Job& job)
      : options_(options),
        mapping_(options.mapping),
        environment_(environment),
        job_(job),
        choice_(options, environment, job.plan) {}

  void run() {
    if (mapping_.is_per_node_default && choice_.has_allocation()) mapping_.ranks_per_node = 0;
    if (options_.is_spawned())
      map_spawned_job();
    else if (!mapping_.ranks.empty())
      map_as_listed();
    else
      map_to_slots();
    Plan& plan = job_.plan;
    plan.placement = Placement::of_nodes(nodes_);
    if (std::count(plan.ssh_ports.begin(), plan.ssh_ports.end(), 0) == std::ssize(plan.ssh_ports))
      plan.ssh_ports.clear();
    if (!options_.is_spawned()) make_pool();
  }

 private:
  static bool has_hosts(const Part& part) { return !part.listed.empty() || !part.filed.empty(); }

  // All names of this host become the first that is not a loopback name, since other hosts may have to use
  // it.
  HostList with_one_local_name(HostList hosts) {
    for (HostEntry& entry : hosts) {
      if (!choice_.is_local(entry.host)) continue;
      if (local_name_.empty())
        local_name_ =
            is_loopback_name(entry.host) || options_.launch_with == "fork" ? host_name() : entry.host;
      entry.host = local_name_;
    }
    return hosts;
  }

  // The hosts that can take ranks, with the slots that the mapping options give them.
  HostList usable(const HostList& named) {
    HostList hosts = named;
    const bool is_merged = mapping_.ranks_per_node > 0 || mapping_.by_node || mapping_.spans ||
                           options_.convention == Convention::open_mpi;
    if (is_merged && !mapping_.is_sequential) hosts = merged(hosts);
    std::erase_if(hosts, [&](const HostEntry& entry) {
      return entry.slots == 0 || (mapping_.skips_this_host && choice_.is_local(entry.host));
    });
    if (hosts.empty())
      fail(ErrorClass::arg, "no host {}has a slot for a rank",
           mapping_.skips_this_host ? "other than this one " : "");
    add_to_pool(hosts);
    std::stable_sort(hosts.begin(), hosts.end(), [&](const HostEntry& one, const HostEntry& other) {
      return mapping_.order * one.slots < mapping_.order * other.slots;
    });
    for (HostEntry& entry : hosts)
      if (mapping_.is_sequential || mapping_.ranks_per_node > 0)
        entry.slots = std::max(mapping_.ranks_per_node, 1);
    return hosts;
  }

  // Where the ranks are more than the slots, Hydra starts over. Open MPI gives the hosts more slots in turn,
  // so that the ranks of a host stay consecutive.
  SlotAllocator allocator_for(HostList hosts, Size ranks) const {
    const Size slots = slots_of(hosts);
    if (ranks > slots && mapping_.refuses_oversubscription)
      fail(ErrorClass::arg, "{} ranks do not fit into {} slots, and oversubscription has been forbidden",
           ranks, slots);
    const bool has_limit = std::any_of(hosts.begin(), hosts.end(),
                                       [](const HostEntry& entry) { return entry.most_slots < most_ranks; });
    if (mapping_.spans && ranks < slots) {
      const HostList full = hosts;
      for (HostEntry& entry : hosts) entry.slots = 0;
      add_slots_in_turn(hosts, ranks, [&](std::size_t host) { return full[host].slots; });
      std::erase_if(hosts, [](const HostEntry& entry) { return entry.slots == 0; });
    } else if (has_limit || (options_.convention == Convention::open_mpi && !mapping_.is_sequential)) {
      add_slots_in_turn(hosts, ranks - slots, [&](std::size_t host) { return hosts[host].most_slots; });
      if (slots_of(hosts) < ranks)
        fail(ErrorClass::arg, "{} ranks do not fit: max_slots allows {} on the hosts", ranks,
             slots_of(hosts));
    }
    // A few ranks on hosts without counts are most often a test of the network between them.
    const bool is_one_each = !mapping_.is_given && choice_.has_counted_cores() && ranks <= std::ssize(hosts);
    return {std::move(hosts), mapping_.by_node || is_one_each};
  }

  void set_rank_count(Part& part, Size by_default) {
    const Size ranks = part.program.ranks > 0 ? part.program.ranks : by_default;
    if ((total_ += ranks) > most_ranks) fail(ErrorClass::arg, "a job can have at most {} ranks", most_ranks);
    part.program.ranks = static_cast<int>(ranks);
  }

  // A part of `a : b` without hosts of its own, or with the same ones, continues on those of the first part.
  void map_to_slots() {
    std::vector<Part>& parts = options_.parts;
    std::vector<HostList> hosts;
    Size shared_ranks = 0;
    for (Part& part : parts) {
      hosts.push_back(hosts.empty() || has_hosts(part) ? usable(choice_.hosts_of(part)) : hosts[0]);
      const bool is_alone = choice_.uses_this_host_by_default() && options_.convention == Convention::hydra &&
                            mapping_.ranks_per_node == 0;
      const bool fills_slots =
          part.program.ranks == 0 && (has_hosts(part) || (parts.size() == 1 && !is_alone));
      if (fills_slots && mapping_.ranks_per_node == 0 && !mapping_.is_sequential)
        choice_.require_counted_cores(hosts.back());
      set_rank_count(part, fills_slots ? slots_of(hosts.back()) : 1);
      if (hosts.back() == hosts[0]) shared_ranks += part.program.ranks;
    }
    SlotAllocator shared = allocator_for(hosts[0], shared_ranks);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      std::optional<SlotAllocator> own;
      if (hosts[i] != hosts[0]) own = allocator_for(hosts[i], parts[i].program.ranks);
      for (int rank = 0; rank < parts[i].program.ranks; ++rank) place((own ? *own : shared).next());
    }
  }

  void map_as_listed() {
    const HostList hosts = merged(choice_.hosts_of(options_.parts[0]));
    add_to_pool(hosts);
    for (Part& part : options_.parts)
      set_rank_count(part, options_.parts.size() == 1 ? std::ssize(mapping_.ranks) : 1);
    if (total_ > std::ssize(mapping_.ranks) && !mapping_.ranks_repeat)
      fail(ErrorClass::arg, "{} has no line for rank {}", mapping_.ranks_origin, mapping_.ranks.size());
    const HostIndex by_name(hosts);
    for (Size rank = 0; rank < total_; ++rank) {
      const std::string& host = mapping_.ranks[rank % mapping_.ranks.size()].host;
      const Size index = host.starts_with("+n") ? parse_integer(host.substr(2)).value_or(0) : -1;
      if (index >= std::ssize(hosts))
        fail(ErrorClass::arg, "{} names host number {}, but there are {}, counted from 0",
             mapping_.ranks_origin, index, hosts.size());
      const HostEntry* listed = index >= 0 ? &hosts[index] : by_name.find(host);
      HostEntry entry{index >= 0 ? listed->host : host};
      if (listed) adopt_login(entry, *listed);
      place(entry);
      if (listed && counts_[nodes_.back()] > listed->most_slots)
        fail(ErrorClass::arg, "{} puts more ranks on {} than its max_slots of {}", mapping_.ranks_origin,
             entry.host, listed->most_slots);
    }
  }

  // Under another launcher nobody keeps a pool, so this job does. The parents are taken to fill its first
  // slots.
  SlotGrant take_slots(const SlotRequest& request) {
    if ((job_.lease = request_slots(environment_, request))) return job_.lease->grant;
    Environment whole_job = environment_;
    if (!whole_job.get("SLURM_STEP_ID").empty()) whole_job.unset("SLURM_TASKS_PER_NODE");  // that of the step
    add_to_pool(HostChoice(options_, whole_job, job_.plan).hosts_of({}));
    SlotPool& pool = job_.pool.emplace(pool_hosts_);
    SlotGrant parents, grant{.universe_size = std::max(pool.slots(), options_.occupied_slots)};
    pool.take({options_.occupied_slots}, parents);
    pool.take(request, grant);
    return grant;
  }

  void map_spawned_job() {
    SlotRequest request;
    std::vector<std::optional<SlotAllocator>> named;
    for (Part& part : options_.parts) {
      set_rank_count(part, 1);
      if (!has_hosts(part)) {
        request.anywhere += part.program.ranks;
        named.emplace_back();
        continue;
      }
      SlotAllocator trial =
          *named.emplace_back(allocator_for(usable(choice_.hosts_of(part)), part.program.ranks));
      for (int rank = 0; rank < part.program.ranks; ++rank) {
        request.hosts.push_back(with_one_local_name({trial.next()})[0].host);
        request.ranks.push_back(1);
      }
    }
    const SlotGrant grant = take_slots(request);
    if (!grant.launch_with.empty()) options_.launch_with = grant.launch_with;
    job_.plan.universe_size = grant.universe_size;
    HostList granted;
    for (std::size_t i = 0; i < grant.hosts.size(); ++i)
      granted.push_back({.host = grant.hosts[i], .slots = grant.ranks[i], .port = grant.ports[i]});
    SlotAllocator free_slots(granted, /*by_node=*/false);
    for (std::size_t i = 0; i < named.size(); ++i)
      for (int rank = 0; rank < options_.parts[i].program.ranks; ++rank)
        place((named[i] ? *named[i] : free_slots).next());
    job_.plan.first_slots.resize(counts_.size());
    for (std::size_t i = 0; i < grant.hosts.size(); ++i)
      job_.plan.first_slots[numbers_.at(grant.hosts[i])] = grant.first_slots[i];
  }

  // Hosts are numbered in the order in which they get their first rank.
  void place(const HostEntry& entry) {
    const auto [known, is_new] = numbers_.emplace(entry.host, 0);
    if (is_new) known->second = number(entry);
    nodes_.push_back(known->second);
    if (++counts_[known->second] > most_ranks_per_node)
      fail(ErrorClass::arg, "{} would run more than {} ranks, the most for one host", entry.host,
           most_ranks_per_node);
  }

  int number(const HostEntry& entry) {
    const bool is_local = choice_.is_local(entry.host);
    if (is_local && job_.local_node) return *job_.local_node;
    const int node = static_cast<int>(counts_.size());
    if (is_local) job_.local_node = node;
    job_.plan.hosts.push_back(is_local ? host_name() : entry.host);
    job_.plan.ssh_ports.push_back(entry.port);
    counts_.push_back(0);
    return node;
  }

  // A host that several parts name counts once, with the most slots that one of them gives it.
  void add_to_pool(const HostList& hosts) {
    for (const HostEntry& entry : merged(with_one_local_name(hosts))) {
      if (mapping_.skips_this_host && entry.host == local_name_) continue;
      const auto [index, is_new] = pool_indexes_.emplace(entry.host, pool_hosts_.size());
      if (is_new) pool_hosts_.push_back(entry);
      int& slots = pool_hosts_[index->second].slots;
      slots = std::max({slots, entry.slots, entry.slots > 0 ? mapping_.ranks_per_node : 0});
    }
  }

  void make_pool() {
    add_to_pool(choice_.spare_hosts());
    SlotRequest own{.hosts = job_.plan.hosts, .ranks = counts_};
    if (job_.local_node)
      own.hosts[*job_.local_node] = with_one_local_name({{own.hosts[*job_.local_node]}})[0].host;
    for (std::size_t node = 0; node < own.hosts.size(); ++node)
      if (!pool_indexes_.contains(own.hosts[node])) pool_hosts_.push_back({own.hosts[node], own.ranks[node]});
    SlotGrant unused;
    job_.pool.emplace(std::move(pool_hosts_)).take(own, unused);
    const bool is_given = options_.universe_size != Options::universe_of_slots;
    job_.plan.universe_size =
        is_given ? options_.universe_size : std::max(job_.pool->slots(), static_cast<int>(total_));
  }

  Options& options_;
  Mapping& mapping_;
  const Environment& environment_;
  Job& job_;
  HostChoice choice_;
  std::string local_name_;
  HostList pool_hosts_;
  std::map<std::string, std::size_t> pool_indexes_;
  Size total_ = 0;
  std::map<std::string, int> numbers_;  // of the hosts that have ranks
  std::vector<int> nodes_, counts_;     // by rank, and by node
};

}  // namespace

void map_ranks(Options& options, const Environment& environment, Job& job) {
  Mapper(options, environment, job).run();
}

}  // namespace weft::launcher
