#include "watch/status/page.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "base/text.hpp"
#include "os/thread.hpp"

namespace weft::watch {
namespace {

constexpr std::size_t calls_shown = 4;

// A call's name is stored as a pointer to a string literal. Returns what to subtract from such a pointer to
// get the literal's offset in the library's file; all literals lie in one segment.
std::uintptr_t origin_of_names() {
  auto origin = reinterpret_cast<std::uintptr_t>("MPI_");
  const auto visit = [](dl_phdr_info* info, std::size_t, void* data) {
    auto& address = *static_cast<std::uintptr_t*>(data);
    for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
      const std::uintptr_t start = info->dlpi_addr + segment.p_vaddr;
      if (segment.p_type != PT_LOAD || address - start >= segment.p_filesz) continue;
      address = start - segment.p_offset;
      return 1;
    }
    return 0;
  };
  ::dl_iterate_phdr(visit, &origin);
  return origin;
}

std::string read_name(const std::string& library, std::uintptr_t offset) {
  std::array<char, 64> bytes{};
  const os::Descriptor file(::open(library.c_str(), O_RDONLY | O_CLOEXEC));
  const bool is_read = ::pread(file.get(), bytes.data(), bytes.size() - 1, static_cast<off_t>(offset)) > 0;
  const std::string name = bytes.data();
  const auto is_name_char = [](unsigned char c) { return std::isalnum(c) || c == '_'; };
  return is_read && name.starts_with("MPI") && std::ranges::all_of(name, is_name_char) ? name : "an MPI call";
}

}  // namespace

void StatusPage::open(const Identity& identity) {
  self = identity.self;
  job_size = identity.size;
  node_size = identity.node_size();
  node_count = identity.placement.node_count();
  pid = ::getpid();
  init_thread = os::kernel_thread_id();
  init_python_thread = PythonThread::current();
  host.set(identity.host);
  if (const char* id = std::getenv("SLURM_JOB_ID")) slurm_job.set(id);
  names_origin_ = origin_of_names();

  // Weft's own library goes first, so that it is listed even if the list is cut short.
  Modules all = loaded_modules();
  if (const Module* own = module_at(all, "MPI_")) std::swap(all.front(), all[own - all.data()]);
  std::string text;
  for (const Module& module : all) {
    const std::string line = fmt::format("{} {} {} {}\n", module.start, module.end, module.base, module.path);
    if (text.size() + line.size() <= decltype(modules_)::capacity) text += line;
  }
  modules_.set(text);
  layout_ = this_layout;
}

Modules StatusPage::modules() const {
  Modules all;
  const std::string text = modules_.get();
  for (std::string_view line : split(text, '\n')) {
    Module& module = all.emplace_back();
    for (std::uintptr_t* number : {&module.start, &module.end, &module.base}) {
      *number = parse_integer(line.substr(0, line.find(' '))).value_or(0);
      line.remove_prefix(line.find(' ') + 1);
    }
    module.path = line;
  }
  return all;
}

std::vector<StatusPage::PastCall> StatusPage::last_calls(std::size_t most) const {
  const Modules known = modules();
  std::vector<PastCall> calls;
  for (std::size_t age = 0; age < most; ++age) {
    const Call call = trail.recent(age);
    const Module* library = module_at(known, call.name);
    if (!library) break;
    calls.push_back({read_name(library->path, reinterpret_cast<std::uintptr_t>(call.name) - names_origin_),
                     is_in_binding(known, call.site) ? "" : site_of(known, call.site)});
  }
  return calls;
}

std::string StatusPage::describe_last_calls(const std::string& weft_tool) const {
  const std::vector<PastCall> calls = is_open() ? last_calls(calls_shown) : std::vector<PastCall>();
  if (calls.empty()) return {};
  SourceLines lines;
  std::size_t width = 0;
  for (const PastCall& call : calls) {
    lines[call.site];
    width = std::max(width, call.name.size());
  }
  resolve_source_lines(lines, weft_tool);
  std::string text = fmt::format("{}\n  Its last MPI calls, the latest first{}:", crash_report.get(),
                                 trail.waiting_since != 0 ? " (it was waiting in that one)" : "");
  for (const PastCall& call : calls)
    text += fmt::format("\n    {}", trim(fmt::format("{:{}}  {}", call.name, width, lines[call.site])));
  return text;
}

bool StatusPage::describe(std::string_view bytes, os::Nanoseconds now) {
  if (bytes.size() > decltype(description_)::capacity) return false;
  described_at_ = 0;
  std::atomic_thread_fence(std::memory_order_release);  // or the text could change before that shows
  description_.set(bytes);
  described_wait_ = trail.waiting_since;
  described_at_ = now;
  return true;
}

// The trail shows the end of a wait at once. The end of a polling loop shows only in the description's age.
std::optional<StatusPage::Description> StatusPage::description(os::Nanoseconds now) const {
  const os::Nanoseconds at = described_at_, wait = trail.waiting_since;
  Description found{description_.get(), std::max<os::Nanoseconds>(now - at, 0)};
  const bool is_current = wait == described_wait_ && (wait != 0 || found.age < os::second);
  std::atomic_thread_fence(std::memory_order_acquire);  // or the text could be read after the second look
  if (at == 0 || !is_current || described_at_ != at) return std::nullopt;
  return found;
}

os::Nanoseconds StatusPage::note_seen(os::Nanoseconds now) {
  if (const std::uint64_t count = trail.count; seen_count_.exchange(count) != count) seen_at_ = now;
  return seen_at_ == 0 ? 0 : now - seen_at_;
}

StatusPages StatusPages::make(int file, int count) {
  const Size size = count * status_page_size;
  rlimit limit{};
  // The kernel kills a process that grows a file past `ulimit -f`. Unlike ftruncate, this never shrinks it.
  if (file < 0 || ::getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < static_cast<rlim_t>(size) ||
      TEMP_FAILURE_RETRY(::fallocate(file, 0, size - 1, 1)) != 0)
    return {};
  return find(file, count);
}

StatusPages StatusPages::find(int file, int count) {
  StatusPages pages;
  if (struct stat facts{}; ::fstat(file, &facts) == 0 && facts.st_size >= count * status_page_size)
    pages.mapping_ = os::Mapping(file, 0, count * status_page_size);
  return pages;
}

}  // namespace weft::watch
