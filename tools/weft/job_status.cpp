#include "weft/job_status.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <filesystem>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/pmi_wire.hpp"
#include "launcher/job_info.hpp"
#include "launcher/prefix.hpp"
#include "launcher/stack_service.hpp"
#include "node/rank_process.hpp"
#include "os/files.hpp"
#include "os/local_socket.hpp"
#include "os/random.hpp"
#include "watch/status/page.hpp"
#include "weft/python_frames.hpp"
#include "weft/shell.hpp"
#include "weft/unwind.hpp"

namespace weft::tool {
namespace {

using watch::Row;

constexpr std::string_view raw_prefix = "weft-status-" WEFT_VERSION " ";
constexpr std::size_t longest_raw_piece = 200;
constexpr std::size_t most_commands_at_once = 32;
// Less than the agent waits. The ranks that are left then go without stacks.
constexpr os::Nanoseconds agents_sampling_time = 1500 * os::millisecond;
constexpr int milliseconds_for_agent = 5000;

// One of Weft's memfds. `processes` has those that hold it open, and their parents.
struct HeldFile {
  std::string name, path;
  std::set<std::string> processes;
};

std::map<ino_t, HeldFile> held_files(const std::vector<std::string>& pids) {
  std::map<ino_t, HeldFile> files;
  struct stat facts {};
  for (const std::string& pid : pids) {
    const std::string folder = "/proc/" + pid + "/fd/";
    if (!parse_integer(pid) || ::stat(folder.c_str(), &facts) != 0 || facts.st_uid != ::geteuid()) continue;
    for (const std::string& number : os::list_folder(folder)) {
      std::error_code gone;
      const std::string target = std::filesystem::read_symlink(folder + number, gone);
      if (!target.starts_with("/memfd:weft") || ::stat((folder + number).c_str(), &facts) != 0) continue;
      HeldFile& file = files[facts.st_ino];
      file.name = target.substr(0, target.find(' ')).substr(target.find(':') + 1);
      file.path = folder + number;
      file.processes.insert(pid);
      if (const auto fields = os::process_fields(pid); fields.size() > 1) file.processes.insert(fields[1]);
    }
  }
  return files;
}

// Reads the ranks of one node.
struct NodeReader {
  void add_ranks(int file) {
    // The first rank may not have called MPI_Init yet, so the pages are counted by the first that is open.
    int count = 0;
    for (int index = 0; count == 0; ++index) {
      const watch::StatusPages some = watch::StatusPages::find(file, index + 1);
      if (some.count() == 0) return;
      if (some[index].is_open()) count = some[index].node_size;
    }
    const watch::StatusPages pages = watch::StatusPages::find(file, count);
    for (int index = 0; index < pages.count(); ++index)
      if (pages[index].is_open()) add_rank(pages[index], find_rank_process(file, index));
  }

  void add_rank(watch::StatusPage& page, const RankProcess& process) {
    const os::Nanoseconds now = os::SystemScheduler().now();
    const auto fields = os::process_fields(std::to_string(process.pid));
    const char state = fields.empty() ? '?' : fields[0][0];
    const bool is_stopped = state == 'T' || state == 't';
    const auto add = [&](Row row) {
      row.ranks = watch::RankSet(page.self.rank);
      if (row.stack.find("\n%") != std::string::npos) {
        const os::Descriptor memory(
            ::open(fmt::format("/proc/{}/mem", process.pid).c_str(), O_RDONLY | O_CLOEXEC));
        was_refused = was_refused || !memory;
        row.stack = with_python_frames(row.stack, {memory.get()});
      }
      if (process.has_exited && row.kind < Row::Kind::no_answer) {
        row.kind = Row::Kind::dead;
        row.text = "ended without MPI_Finalize: " + row.text;
      } else if (is_stopped && row.kind < Row::Kind::no_answer) {
        row.kind = Row::Kind::stopped;
        row.text = fmt::format("stopped by {}: {}", state == 'T' ? "a signal" : "a debugger", row.text);
      }
      table.add(row, SIZE_MAX);
    };
    if (page.has_finalized) return add({Row::Kind::finished, "past MPI_Finalize"});

    if (auto description = page.description(now)) {
      PackBuffer packed(std::move(description->bytes));
      for (Row& row : watch::ReportTable::take(packed).rows) {
        if (row.kind != Row::Kind::hint)
          row.time = {row.time.least + description->age, row.time.most + description->age};
        add(row);
      }
      return;
    }
    const auto calls = page.last_calls(1);
    const watch::StatusPage::PastCall last =
        calls.empty() ? watch::StatusPage::PastCall{"MPI_Init"} : calls[0];
    const os::Nanoseconds since = page.trail.waiting_since;
    Row row{since != 0 ? Row::Kind::waiting : Row::Kind::running,
            since != 0 ? last.name : "running, last call " + last.name, last.site};
    row.time.add(since != 0 ? now - since : page.note_seen(now));
    if (now < samples_until && process.pid != 0) {
      // A thread's id means nothing in another pid namespace, but the first thread's is the process id.
      const pid_t thread = page.init_thread == page.pid ? process.pid : page.init_thread;
      const auto stack = sample_stack(process.pid, thread, page.init_python_thread);
      was_refused = was_refused || !stack;
      row.stack = stack.value_or("");
      if (!stack) row.text += "; no permission to read its stack";
    }
    add(row);
  }

  os::Nanoseconds samples_until;
  watch::ReportTable table;
  bool was_refused = false;
};

// Under Yama, only a descendant of the ranks' agent may attach to them. Returns nothing if there is no agent.
std::optional<watch::ReportTable> ask_agent(const HeldFile& file, JobId job) {
  for (const std::string& pid : file.processes) {
    if (os::read_file("/proc/" + pid + "/comm") != "weft-agent\n") continue;
    const os::Descriptor agent = os::connect_local(launcher::stack_service_name(job, std::stoi(pid)));
    auto [own_end, agents_end] = os::stream_pair();
    if (!agent || !os::send_with_descriptor(agent.get(), "?", agents_end.get())) continue;
    agents_end = {};
    std::string bytes;
    for (pollfd ready{own_end.get(), POLLIN, 0}; ::poll(&ready, 1, milliseconds_for_agent) > 0;) {
      const std::string piece = os::receive_with_descriptor(own_end.get(), os::Blocking::yes).value().bytes;
      if (piece.empty() && bytes.empty()) break;
      if (PackBuffer packed(bytes += piece); piece.empty()) return watch::ReportTable::take(packed);
    }
  }
  return std::nullopt;
}

class JobFinder {
 public:
  JobFinder(std::string name, bool with_stacks) : name_(std::move(name)), with_stacks_(with_stacks) {
    for (const auto& [inode, file] : held_files(os::list_folder("/proc"))) {
      if (file.name == "weft") read_pages(file);
      if (file.name == launcher::JobInfo::file_name) read_job_info(file);
    }
  }

  void ask_other_hosts(const std::vector<std::string>& hosts);
  std::string raw() const;
  std::vector<JobStatus> jobs() const;

 private:
  struct FoundJob {
    JobStatus status;
    launcher::JobInfo info;
    std::set<std::string> hosts_seen;
  };

  bool is_wanted(const HeldFile& file, const std::string& id, const std::string& slurm_job) const {
    return name_.empty() || name_ == id || name_ == slurm_job || file.processes.contains(name_);
  }
  void read_pages(const HeldFile& file);
  void read_job_info(const HeldFile& file);
  void read_raw(std::string_view line);
  void run_all(const std::set<std::string>& commands);

  std::string name_;
  bool with_stacks_;
  std::map<std::string, FoundJob> seen_;
  std::map<std::string, std::string> unfinished_;  // the pieces so far of other hosts' replies, by tag
};

void JobFinder::read_pages(const HeldFile& file) {
  const os::Descriptor memory(::open(file.path.c_str(), O_RDWR | O_CLOEXEC));
  const watch::StatusPages first_page = watch::StatusPages::find(memory.get(), 1);
  if (first_page.count() == 0 || !first_page[0].is_open()) return;
  const watch::StatusPage& first = first_page[0];
  const std::string id = launcher::job_name(first.self.job);
  if (!is_wanted(file, id, first.slurm_job.get())) return;

  FoundJob& job = seen_[id];
  if (!job.hosts_seen.insert(first.host.get()).second && first.node_count == 1) return;
  job.status.size = first.job_size;
  job.status.program =
      trim(os::read_file(fmt::format("/proc/{}/comm", find_rank_process(memory.get(), 0).pid)).value_or(""));
  if (job.info.hosts.empty() && first.node_count > 1) job.info.slurm_job = first.slurm_job.get();
  NodeReader node{with_stacks_ ? INT64_MAX : 0};
  node.add_ranks(memory.get());
  if (auto table = with_stacks_ && node.was_refused ? ask_agent(file, first.self.job) : std::nullopt)
    node.table = std::move(*table);
  for (const Row& row : node.table.rows) job.status.table.add(row, SIZE_MAX);
}

void JobFinder::read_job_info(const HeldFile& file) {
  const auto info = launcher::JobInfo::parse(os::read_file(file.path).value_or(""));
  if (!info || !is_wanted(file, info->job, info->slurm_job)) return;
  seen_[info->job].info = *info;
  seen_[info->job].status.size = info->size;
}

std::string JobFinder::raw() const {
  std::string lines;
  for (const auto& [id, job] : seen_) {
    if (job.hosts_seen.empty()) continue;
    PackBuffer packed;
    packed.put_text(id).put_text(*job.hosts_seen.begin()).put_text(job.status.program).put(job.status.size);
    packed.append(job.status.table.pack());
    // srun interleaves long lines of different hosts, so the reply goes in short tagged pieces. An empty
    // piece ends it.
    const std::string tag = pmi::to_hex(os::random_bytes(8));
    for (std::string_view rest = packed.bytes(), piece = rest; !piece.empty();
         rest.remove_prefix(piece.size())) {
      piece = rest.substr(0, longest_raw_piece);
      lines += fmt::format("{}{}:{}\n", raw_prefix, tag, pmi::to_hex(piece));
    }
  }
  return lines;
}

void JobFinder::read_raw(std::string_view line) {
  if (!line.starts_with(raw_prefix)) return;  // a login banner
  const std::size_t colon = line.find(':');
  std::string& bytes = unfinished_[std::string(line.substr(0, colon))];
  bytes += pmi::from_hex(line.substr(colon + 1));
  if (!line.ends_with(':') || bytes.empty()) return;
  PackBuffer packed(std::exchange(bytes, ""));
  FoundJob& job = seen_[packed.take_text()];
  if (!job.hosts_seen.insert(packed.take_text()).second) return;
  job.status.program = packed.take_text();
  job.status.size = packed.take<int>();
  for (const Row& row : watch::ReportTable::take(packed).rows) job.status.table.add(row, SIZE_MAX);
}

void JobFinder::run_all(const std::set<std::string>& commands) {
  std::deque<std::FILE*> running;
  for (auto next = commands.begin(); next != commands.end() || !running.empty();) {
    if (next != commands.end() && running.size() < most_commands_at_once) {
      running.push_back(::popen(fmt::format("timeout 15 {} </dev/null", *next++).c_str(), "re"));
      if (!running.back()) fail_system("cannot start a remote shell");
      continue;
    }
    std::string output;
    for (int c = 0; (c = std::fgetc(running.front())) != EOF;) output += static_cast<char>(c);
    ::pclose(running.front());
    running.pop_front();
    for (const std::string_view line : split(output, '\n')) read_raw(line);
  }
}

watch::RankSet unseen_ranks(const JobStatus& job) {
  watch::RankSet unseen;
  if (job.size > 0) unseen.add({0, job.size - 1});
  Size count = 0;
  for (const Row& row : job.table.rows) {
    unseen = unseen.without(row.ranks);
    if (row.kind != Row::Kind::hint) count += row.ranks.count();
    if (!row.ranks.is_complete() && count >= job.size) return {};
  }
  return unseen;
}

void JobFinder::ask_other_hosts(const std::vector<std::string>& hosts) {
  const std::string tool = shell_quoted(prefix_of_this_program() + "/bin/weft") + " status --raw " +
                           (with_stacks_ ? "--stacks -- " : "-- ");
  std::set<std::string> commands;
  const auto over_ssh = [&](const std::string& ssh, const std::string& host, const std::string& job) {
    if (host.starts_with('-')) fail(ErrorClass::arg, "'{}' is not the name of a host", host);
    std::string command;
    for (const std::string_view word : split(ssh, ' ')) command += shell_quoted(word) + ' ';
    commands.insert(command + shell_quoted(host) + ' ' + shell_quoted(tool + shell_quoted(job)));
  };
  const auto through_slurm = [&](const std::string& slurm_job, const std::string& job) {
    commands.insert(fmt::format(
        "sh -c {} {}",
        shell_quoted(R"sh(nodes=$(squeue -h -j "$0" -o %D 2>/dev/null) && [ -n "$nodes" ] && )sh"
                     R"sh(exec srun --quiet --overlap --mpi=none --jobid="$0" -N "$nodes" -n "$nodes" )sh" +
                     tool + shell_quoted(job)),
        shell_quoted(slurm_job)));
  };

  const std::string ssh = Settings::read(environ).ssh;
  if (seen_.empty()) {
    for (const std::string& host : hosts) over_ssh(ssh, host, name_);
    if (hosts.empty() && parse_integer(name_)) through_slurm(name_, name_);
  }
  for (const auto& [id, job] : seen_) {
    if (unseen_ranks(job.status).empty()) continue;
    for (const std::string& host : hosts) over_ssh(ssh, host, id);
    if (hosts.empty() && !job.info.slurm_job.empty()) {
      through_slurm(job.info.slurm_job, id);
      continue;
    }
    for (const std::string& host : job.info.hosts)
      if (!job.hosts_seen.contains(host)) over_ssh(job.info.ssh, host, id);
  }
  run_all(commands);
}

std::vector<JobStatus> JobFinder::jobs() const {
  std::vector<JobStatus> all;
  for (const auto& [id, found] : seen_) {
    JobStatus& job = all.emplace_back(found.status);
    job.id = id;
    if (const watch::RankSet unseen = unseen_ranks(job); !unseen.empty())
      job.table.add({.kind = Row::Kind::no_answer,
                     .text = "not seen: before MPI_Init, or on a host that was not reached",
                     .ranks = unseen});
  }
  return all;
}

}  // namespace

watch::RankSet JobStatus::holding_up() const {
  watch::RankSet awaited, waiting;
  for (const Row& row : table.rows) {
    if (row.kind != Row::Kind::waiting && row.kind != Row::Kind::polling) continue;
    awaited.add(row.awaited);
    awaited.add(row.members);
    waiting.add(row.ranks);
  }
  return awaited.without(waiting);
}

std::vector<JobStatus> look_at_jobs(const std::string& name, const std::vector<std::string>& hosts,
                                    bool with_stacks) {
  JobFinder finder(name, with_stacks);
  finder.ask_other_hosts(hosts);
  return finder.jobs();
}

std::string raw_status(const std::string& name, bool with_stacks) {
  return JobFinder(name, with_stacks).raw();
}

watch::ReportTable look_at_agents_ranks(pid_t agent) {
  NodeReader node{os::SystemScheduler().now() + agents_sampling_time};
  for (const auto& [inode, file] : held_files({std::to_string(agent)}))
    if (file.name == "weft")
      node.add_ranks(os::Descriptor(::open(file.path.c_str(), O_RDWR | O_CLOEXEC)).get());
  return node.table;
}

}  // namespace weft::tool
