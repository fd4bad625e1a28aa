// An entry's file holds the boot id of the publisher's host, a newline, and the port. The publisher keeps the
// file locked, so that an entry which a crash has left can be told from a live one. Only the same host trusts
// the lock, because many cluster file systems keep locks local; other hosts can only try the port.
#include "comm/name_service.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "comm/contexts.hpp"
#include "comm/port.hpp"
#include "os/files.hpp"
#include "p2p/endpoint.hpp"

namespace weft {
namespace {

constexpr Size longest_port = 1023;
constexpr std::size_t digest_length = 16;

// Services and job ids may hold any characters, so file names are made of their digests.
std::string digest(std::string_view text) {
  return fmt::format("{:0{}x}", static_cast<std::uint64_t>(context_of_tag(text)), digest_length);
}

const char* allocation_id() {
  for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID"})
    if (const char* id = std::getenv(name); id && *id) return id;
  return nullptr;
}

std::string boot_line() { return os::read_file("/proc/sys/kernel/random/boot_id").value_or("\n"); }

os::Descriptor open_to_read(const std::string& path) {
  return os::Descriptor(static_cast<int>(TEMP_FAILURE_RETRY(::open(path.c_str(), O_RDONLY | O_CLOEXEC))));
}

struct NameEntry {
  std::optional<std::string> port;  // nothing if the entry is missing or stale
  bool is_stale = false;            // its publisher is known to have died
};

// The content and the lock come from one descriptor, because a restarted server may replace the file.
NameEntry read_entry(const std::string& path) {
  const os::Descriptor file = open_to_read(path);
  char bytes[4 * KiB];
  const ssize_t size = file ? TEMP_FAILURE_RETRY(::read(file.get(), bytes, sizeof bytes)) : 0;
  if (size <= 0) return {};
  const std::string content(bytes, size), boot = boot_line();
  if (boot != "\n" && content.starts_with(boot) &&
      TEMP_FAILURE_RETRY(::flock(file.get(), LOCK_SH | LOCK_NB)) == 0)
    return {std::nullopt, true};
  return {content.substr(content.find('\n') + 1)};
}

std::optional<std::string> read_port(const std::string& path) { return read_entry(path).port; }

bool remove_file(const std::string& path) { return TEMP_FAILURE_RETRY(::unlink(path.c_str())) == 0; }

bool remove_entry(const std::string& path, std::string_view port) {
  return read_port(path) == port && remove_file(path);
}

// Removes what crashed families and allocations have left, since no later job would overwrite it.
void remove_stale_entries(const std::string& folder, std::string_view service) {
  const std::string prefix = digest(service) + '.';
  for (const std::string& name : os::list_folder(folder)) {
    if (!name.starts_with(prefix) || name.size() != prefix.size() + digest_length) continue;
    const std::string path = folder + '/' + name;
    if (read_entry(path).is_stale) remove_file(path);
  }
}

void make_private_folders(const std::string& path) {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    TEMP_FAILURE_RETRY(::mkdir(path.substr(0, end).c_str(), S_IRWXU));  // write_entry() reports a failure
  }
}

// Returns the locked file, or an empty descriptor and errno. Readers never see a partial entry.
os::Descriptor write_entry(const std::string& path, std::string_view port) {
  const std::string content = boot_line().append(port);
  std::string draft;
  os::Descriptor file(
      static_cast<int>(TEMP_FAILURE_RETRY(::mkostemp((draft = path + ".XXXXXX").data(), O_CLOEXEC))));
  if (!file) return {};
  TEMP_FAILURE_RETRY(::flock(file.get(), LOCK_EX | LOCK_NB));  // without locks, no entry counts as stale
  if (os::write_all(file.get(), content) && TEMP_FAILURE_RETRY(::fsync(file.get())) == 0 &&
      TEMP_FAILURE_RETRY(std::rename(draft.c_str(), path.c_str())) == 0)
    return file;
  const int error = errno;
  file = {};
  remove_file(draft);
  errno = error;
  return {};
}

}  // namespace

std::string NameService::folder() const {
  if (!endpoint_.settings.names_dir.empty()) return endpoint_.settings.names_dir;
  const char* home = std::getenv("HOME");
  if (!home || !*home)
    fail(ErrorClass::other, "HOME is not set; name a folder for published names in WEFT_NAMES_DIR");
  return std::string(home) + "/.weft/names";
}

std::vector<std::string> NameService::paths_of(std::string_view service) const {
  // An NFS client remembers that a file was missing until the folder is opened again.
  const os::Descriptor revalidated = open_to_read(folder());
  const std::string user = folder() + '/' + digest(service);
  std::vector<std::string> paths{user + '.' + digest("family " + family_)};
  if (const char* id = allocation_id()) paths.push_back(user + '.' + digest(id));
  paths.push_back(user);
  return paths;
}

void NameService::publish(std::string_view service, std::string_view port) {
  if (std::ssize(port) > longest_port)
    fail(ErrorClass::port, "a port name of {} characters is too long", port.size());
  make_private_folders(folder());
  remove_stale_entries(folder(), service);
  const std::vector<std::string> paths = paths_of(service);
  const std::optional<std::string> first = read_port(paths.front());
  if (first == port) return;
  if (first && !is_port_closed(endpoint_, *first))
    return say(
        fmt::format("warning: this job has published '{}' already, and the first port stays; to change "
                    "it, call MPI_Unpublish_name first",
                    service));
  // Closes the locks of entries that other processes have unpublished or replaced.
  published_.remove_if(
      [&](const PublishedEntry& entry) { return std::ranges::count(paths, entry.path) > 0; });
  for (const std::string& path : paths) {
    PublishedEntry& entry = published_.emplace_back(PublishedEntry{path, std::string(port), {}});
    entry.lock = write_entry(path, port);
    if (entry.lock) continue;
    const std::string why = errno_text(errno);
    for (const std::string& written : paths) remove_entry(written, port);
    fail(ErrorClass::service, "cannot publish '{}' in {}: {}; name another folder in WEFT_NAMES_DIR", service,
         folder(), why);
  }
}

void NameService::unpublish(std::string_view service, std::string_view port) {
  const std::vector<std::string> paths = paths_of(service);
  const std::string published = read_port(paths.front()).value_or(std::string(port));
  bool was_published = false;
  for (const std::string& path : paths) was_published |= remove_entry(path, published);
  published_.remove_if(
      [&](const PublishedEntry& entry) { return std::ranges::count(paths, entry.path) > 0; });
  if (!was_published)
    fail(ErrorClass::service, "'{}' is not published in {} with that port", service, folder());
}

std::string NameService::look_up(std::string_view service) const {
  const std::vector<std::string> paths = paths_of(service);
  if (std::optional<std::string> own = read_port(paths.front())) return std::move(*own);
  const std::optional<std::string> latest = read_port(paths.back());
  // A server of this allocation may have crashed on another host, and been restarted outside the allocation.
  if (const auto nearby = paths.size() > 2 ? read_port(paths[1]) : std::nullopt;
      nearby && (!latest || nearby == latest || !is_port_closed(endpoint_, *nearby)))
    return *nearby;
  if (latest) return *latest;
  fail(ErrorClass::name, "no service '{}' is published in {}", service, folder());
}

void NameService::unpublish_all() {
  for (const PublishedEntry& entry : published_) remove_entry(entry.path, entry.port);
  published_.clear();
}

}  // namespace weft
