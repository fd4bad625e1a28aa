// Ranks are first spread over areas, such as the sockets, and then bound inside their area. Where they do not
// fit into the areas, the whole node is one area.
#include "launcher/binding.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "launcher/cpu_domains.hpp"
#include "launcher/libraries.hpp"
#include "launcher/text_files.hpp"
#include "launcher/words.hpp"

namespace weft::launcher {
namespace {

using os::CpuSet;

// Joins each `width` consecutive domains. Those that are left over are dropped, unless they are all there is.
std::vector<CpuSet> in_groups(const std::vector<CpuSet>& domains, int width) {
  std::vector<CpuSet> groups(std::max<std::size_t>(domains.size() / width, 1));
  for (std::size_t i = 0; i < domains.size() && i / width < groups.size(); ++i)
    groups[i / width] |= domains[i];
  return groups;
}

// Ranks share a domain of these levels. A smaller one is meant for a single rank.
bool is_shared_level(std::string_view level) {
  return level == "socket" || level == "numa" || level == "l3cache";
}

class Binder {
 public:
  Binder(const Binding& binding, std::span<const LocalRank> ranks, const CpuSet& allowed,
         const std::string& root)
      : binding_(binding), ranks_(ranks), allowed_(allowed), domains_(allowed, root), cpus_(allowed) {
    for (const LocalRank& rank : ranks) {
      most_threads_ = std::max(most_threads_, rank.threading.threads);
      pins_ = pins_ || rank.threading.pins;
    }
  }

  Bindings run(std::optional<int> first_slot) {
    restrict_cpus();
    if (to_ == "cell")
      to_ = std::ssize(ranks_) * binding_.width <= std::ssize(cores_in(cpus_)) ? "core" : "hwthread";
    if (binding_.is_implied &&
        (most_threads_ > 1 || std::ssize(ranks_) > std::ssize(domains_.inside(to_, cpus_))))
      to_ = "auto";

    if (first_slot)
      bind_to_slots(*first_slot);
    else if (to_ == "list")
      bind_to_lists();
    else if (to_ == "auto" && binding_.spread_over.empty())
      bind_by_default();
    else if (to_ != "none")
      bind_as_asked();
    if (result_.cpus.empty() && cpus_.count() < allowed_.count()) result_.cpus.assign(ranks_.size(), cpus_);
    if (result_.notes.empty() && !binding_.may_overload) check_threads();
    return std::move(result_);
  }

 private:
  using Members = std::vector<int>;  // local ranks

  std::vector<CpuSet> cores_in(const CpuSet& area) { return domains_.inside("core", area); }
  int threads_of(int local) const { return std::max(ranks_[local].threading.threads, 1); }
  Size threads_of(const Members& members) const {
    Size threads = 0;
    for (const int local : members) threads += threads_of(local);
    return threads;
  }

  void note_misfit(std::string_view request, std::string_view why) {
    result_.notes.push_back(fmt::format("{} does not fit: {}", request, why));
  }

  void restrict_cpus() {
    if (binding_.within.empty() && binding_.excluded.empty()) return;
    const auto within = binding_.within.empty() ? allowed_ : domains_.find(binding_.unit, binding_.within);
    const CpuSet excluded = CpuSet::parse(binding_.excluded);
    CpuSet left;
    for (const int cpu : within.value_or(CpuSet()).members())
      if (!excluded.has(cpu)) left.add(cpu);
    if (left.count() > 0)
      cpus_ = left;
    else
      note_misfit(binding_.restriction,
                  fmt::format("the job has CPUs {}, and uses them all", allowed_.list()));
  }

  // A spawned job shares its host with others, so it is bound only where OpenMP would pin all to one CPU.
  void bind_to_slots(int first_slot) {
    if (!pins_) return;
    const std::vector<CpuSet> slots = in_groups(cores_in(cpus_), most_threads_);
    for (std::size_t local = 0; local < ranks_.size(); ++local)
      result_.cpus.push_back(slots[(first_slot + local) % slots.size()]);
  }

  void bind_to_lists() {
    const std::vector<std::string>& lists = binding_.lists;
    const std::string& level = binding_.list_level.empty() ? binding_.unit : binding_.list_level;
    if (!binding_.lists_are_by_rank && lists.size() < ranks_.size() && !binding_.may_overload)
      note_misfit(binding_.request,
                  fmt::format("it places {} of {} ranks, and the others {}", lists.size(), ranks_.size(),
                              binding_.lists_repeat ? "share their CPUs" : "stay unbound"));
    for (std::size_t local = 0; local < ranks_.size(); ++local) {
      std::size_t index = binding_.lists_are_by_rank ? ranks_[local].rank : local;
      if (binding_.lists_repeat) index %= lists.size();
      const bool is_listed = index < lists.size() && !lists[index].empty();
      const std::optional<CpuSet> found = is_listed ? domains_.find(level, lists[index]) : cpus_;
      if (!found && result_.notes.empty())
        note_misfit(binding_.request,
                    fmt::format("rank {} stays unbound, as '{}' is not within the job's CPUs {}",
                                ranks_[local].rank, lists[index], allowed_.list()));
      result_.cpus.push_back(found.value_or(cpus_));
    }
  }

  // Ranks without threads are bound only to NUMA domains, and only if every domain gets the same load.
  // Several jobs on one node then cannot overload one domain.
  void bind_by_default() {
    const std::vector<CpuSet> domains = domains_.inside("numa", cpus_);
    const bool are_alike = std::all_of(domains.begin(), domains.end(), [&](const CpuSet& domain) {
      return domain.count() == domains[0].count();
    });
    if (domains.size() > 1 && are_alike && ranks_.size() % domains.size() == 0)
      bind_in(domains);
    else if (most_threads_ > 0 && ranks_.size() > 1)
      bind_in(most_threads_ > 1 && ranks_.size() > domains.size() ? domains : std::vector{cpus_});
  }

  void bind_as_asked() {
    const std::string& level = binding_.spread_over;
    bind_in(level.empty() ? std::vector{cpus_}
                          : in_groups(domains_.inside(level, cpus_), binding_.spread_width));
  }

  // In blocks, consecutive ranks share an area, as they talk most to each other.
  std::vector<Members> spread(std::size_t areas) const {
    std::vector<Members> members(areas);
    for (std::size_t local = 0; local < ranks_.size(); ++local)
      members[binding_.is_round_robin ? local % areas : local * areas / ranks_.size()].push_back(
          static_cast<int>(local));
    return members;
  }

  void bind_in(std::vector<CpuSet> areas) {
    const auto all_fit = [&] {
      const std::vector<Members> members = spread(areas.size());
      for (std::size_t area = 0; area < areas.size(); ++area)
        if (!fit(members[area], areas[area])) return false;
      return true;
    };
    if (!all_fit() && fit(spread(1)[0], cpus_)) areas = {cpus_};
    if (!all_fit() && !binding_.may_overload && !is_share())
      note_misfit(binding_.request, fmt::format("{} would need {}, and the job has {}, which they share",
                                                count_words(std::ssize(ranks_), "rank"),
                                                count_words(std::ssize(ranks_) * binding_.width, to_),
                                                domains_.inside(to_, cpus_).size()));
    result_.cpus.resize(ranks_.size());
    const std::vector<Members> members = spread(areas.size());
    for (std::size_t area = 0; area < areas.size(); ++area)
      if (!members[area].empty()) bind_members(members[area], areas[area]);
  }

  bool is_share() const { return to_ == "share" || (to_ == "auto" && most_threads_ > 0); }

  bool fit(const Members& members, const CpuSet& area) {
    if (is_share()) return threads_of(members) <= area.count();
    if (to_ == "auto" || is_shared_level(to_)) return true;
    return std::ssize(members) * binding_.width <= std::ssize(domains_.inside(to_, area));
  }

  void bind_members(const Members& members, const CpuSet& area) {
    if (is_share()) return share_out(members, area);
    std::vector<CpuSet> domains;
    if (to_ != "auto")
      for (const CpuSet& domain : domains_.inside(to_, cpus_))
        if (CpuSet common = domain; (common &= area).count() > 0) domains.push_back(domain);
    const std::vector<CpuSet> groups = to_ == "auto" ? std::vector{area} : in_groups(domains, binding_.width);
    for (std::size_t i = 0; i < members.size(); ++i)
      result_.cpus[members[i]] =
          groups[is_shared_level(to_) ? i * groups.size() / members.size() : i % groups.size()];
  }

  // Divides the area in proportion to the ranks' threads: by whole cores, if there is one for each thread.
  void share_out(const Members& members, const CpuSet& area) {
    const Size threads = threads_of(members), count = std::ssize(members);
    std::vector<CpuSet> units = cores_in(area);
    if (threads > std::ssize(units)) units = domains_.inside("hwthread", area);
    const Size available = std::ssize(units), total = threads <= available ? threads : count;
    Size before = 0;
    for (const int local : members) {
      const Size weight = threads <= available ? threads_of(local) : 1;
      CpuSet& cpus = result_.cpus[local];
      for (Size unit = before * available / total; unit < (before + weight) * available / total; ++unit)
        cpus |= units[unit];
      // With more ranks than CPUs, the kernel balances them best, unless OpenMP pins all to the first CPU.
      if (count > available) cpus = pins_ ? units[before % available] : area;
      before += weight;
    }
  }

  void check_threads() {
    if (most_threads_ <= 1 && !pins_) return;
    const Size threads = threads_of(spread(1)[0]);
    if (threads > cpus_.count())
      return note_misfit(
          most_threads_ > 1 ? fmt::format("OMP_NUM_THREADS={}", most_threads_)
                            : "OpenMP's binding of threads",
          fmt::format("{} would run {}, and the job has {}", count_words(std::ssize(ranks_), "rank"),
                      count_words(threads, "thread"), count_words(cpus_.count(), "CPU")));
    for (int local = 0; local < std::ssize(result_.cpus); ++local)
      if (const int cpus = result_.cpus[local].count(); cpus < threads_of(local))
        return note_misfit(
            fmt::format("OMP_NUM_THREADS={}", threads_of(local)),
            fmt::format("{} gives a rank {}", binding_.request.empty() ? "the binding" : binding_.request,
                        count_words(cpus, "CPU")));
  }

  const Binding& binding_;
  std::span<const LocalRank> ranks_;
  const CpuSet& allowed_;
  CpuDomains domains_;
  CpuSet cpus_;  // those of `allowed_` that the user has left to the ranks
  std::string to_ = binding_.to;
  int most_threads_ = 0;
  bool pins_ = false;
  Bindings result_;
};

bool openmp_pins_threads(const Environment& environment) {
  const std::string bind = lower_case(trim(environment.get("OMP_PROC_BIND")));
  const std::string intel = lower_case(environment.get("KMP_AFFINITY"));
  for (const std::string_view kind : {"compact", "scatter", "balanced"})
    if (intel.find(kind) != std::string::npos) return true;
  if (!bind.empty()) return bind != "false";
  return !environment.get("OMP_PLACES").empty() || !environment.get("GOMP_CPU_AFFINITY").empty();
}

bool is_openmp_runtime(std::string_view library) {
  for (const std::string_view name : {"libgomp.", "libomp.", "libiomp5.", "libnvomp.", "libcraymp."})
    if (library.starts_with(name)) return true;
  return false;
}

}  // namespace

Threading threading_of(const std::string& executable, const Environment& environment) {
  const std::string_view levels = environment.get("OMP_NUM_THREADS");  // of nested parallel regions
  const Size threads = parse_integer(trim(levels.substr(0, levels.find(',')))).value_or(1);
  const bool pins = openmp_pins_threads(environment);
  if (threads > 1 || pins) return {static_cast<int>(std::clamp<Size>(threads, 1, most_cpus)), pins};
  const std::vector<std::string> libraries = needed_libraries(executable);
  return {std::any_of(libraries.begin(), libraries.end(), is_openmp_runtime) ? 1 : 0};
}

Bindings bind_ranks(const Binding& binding, std::span<const LocalRank> ranks, const CpuSet& allowed,
                    std::optional<int> first_slot, const std::string& root) {
  return Binder(binding, ranks, allowed, root).run(first_slot);
}

int StartCpus::assign(int local_rank, int current_cpu, const CpuSet& allowed) {
  int& chosen = cpus_[local_rank];
  if (chosen >= 0 || std::ssize(cpus_) < 2) return chosen;
  std::vector<int> cpus = allowed.members();
  std::rotate(cpus.begin(), std::lower_bound(cpus.begin(), cpus.end(), current_cpu), cpus.end());
  const auto free = std::find_if(cpus.begin(), cpus.end(), [&](int cpu) { return !taken_.has(cpu); });
  if (free == cpus.end()) return -1;
  taken_.add(*free);
  return chosen = *free;
}

}  // namespace weft::launcher
