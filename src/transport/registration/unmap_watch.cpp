#include "transport/registration/unmap_watch.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <limits>
#include <mutex>

#include "base/text.hpp"
#include "os/descriptor.hpp"
#include "os/files.hpp"
#include "os/mapping.hpp"
#include "os/thread.hpp"

// The kernel's headers have these since Linux 5.11 and 5.13. The kernel that runs the job may be newer.
#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif
#ifndef UFFDIO_CONTINUE
struct uffdio_continue {
  uffdio_range range;
  std::uint64_t mode, mapped;
};
#define UFFDIO_CONTINUE _IOWR(UFFDIO, 7, uffdio_continue)
#define UFFDIO_CONTINUE_MODE_DONTWAKE 1
#endif

namespace weft {
namespace {

// True for static data and the brk heap, which no program passes to mremap.
bool is_below_break(PageRange range) { return range.start < reinterpret_cast<std::uintptr_t>(::sbrk(0)); }

// The mappings that overlap `range`; none unless all of them are private and anonymous.
std::vector<PageRange> anonymous_mappings_of(PageRange range) {
  std::vector<PageRange> found;
  const std::string maps = os::read_file("/proc/self/maps").value_or("");
  for (const std::string_view line : split(maps, '\n')) {  // "START-END MODE OFFSET DEVICE INODE NAME"
    PageRange mapping;
    const char* const end = line.data() + line.size();
    const char* const dash = std::from_chars(line.data(), end, mapping.start, 16).ptr;
    if (dash != end) std::from_chars(dash + 1, end, mapping.end, 16);
    if (!mapping.overlaps(range)) continue;
    if (line.find("p 00000000 00:00 0") == std::string_view::npos) return {};
    found.push_back(mapping);
  }
  return found;
}

}  // namespace

// A thread that unmaps watched memory blocks until the event is read, perhaps inside malloc. So events are
// read by a thread that allocates nothing. That thread runs until the process ends, because a forked child
// may keep the descriptor, and with it the watch, alive.
struct UnmapWatch::EventReader {
  struct Changes {
    std::array<PageRange, 64> ranges;
    std::size_t count = 0;

    void add(PageRange range) {
      if (count < ranges.size())
        ranges[count++] = range;
      else
        ranges.back() = {0, std::numeric_limits<std::uintptr_t>::max()};
    }
  };

  void run() {
    for (pollfd readable{descriptor.get(), POLLIN, 0}; !(readable.revents & POLLNVAL);) {
      ::poll(&readable, 1, -1);
      const std::lock_guard lock(mutex);
      // Set before the read, because the read lets the unmapping thread go on.
      has_changes = true;
      for (uffd_msg event; ::read(descriptor.get(), &event, sizeof event) > 0;) {
        if (event.event == UFFD_EVENT_REMAP)
          changes.add({event.arg.remap.from, event.arg.remap.from + event.arg.remap.len});
        else
          changes.add({event.arg.remove.start, event.arg.remove.end});
      }
    }
  }

  os::Descriptor descriptor;
  std::atomic<bool> has_changes = false;
  std::mutex mutex;
  Changes changes;
};

PageRange PageRange::around(Bytes memory) {
  const auto start = reinterpret_cast<std::uintptr_t>(memory.data());
  const auto mask = static_cast<std::uintptr_t>(os::page_size() - 1);
  return {start & ~mask, (start + memory.size() + mask) & ~mask};
}

// Leaves the descriptor closed, and errno set, if the kernel refuses.
UnmapWatch::UnmapWatch(std::uint64_t features) : reader_(std::make_shared<EventReader>()) {
  os::Descriptor opened(
      static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY)));
  uffdio_api api{UFFD_API, features};
  if (opened && ioctl(opened.get(), UFFDIO_API, &api) == 0) reader_->descriptor = std::move(opened);
}

std::string UnmapWatch::why_unavailable() {
  UnmapWatch silent(0);
  if (!silent.reader_->descriptor && errno == EPERM)
    return "userfaultfd is forbidden, as it is by default in Docker";
  if (silent.reader_->descriptor && silent.passes_self_test(0)) return "";
  return "it needs the userfaultfd of Linux 5.13, or of 6.10 on arm64";
}

std::unique_ptr<UnmapWatch> UnmapWatch::start() try {
  std::unique_ptr<UnmapWatch> watch(
      new UnmapWatch(UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP));
  if (!watch->reader_->descriptor) return nullptr;
  os::start_background_thread("unmaps", [reader = watch->reader_] { reader->run(); }).detach();
  return watch->passes_self_test(2) ? std::move(watch) : nullptr;
} catch (const Error&) {
  return nullptr;  // no thread could be started
}

// Watching part of a mapping splits it, and mremap fails across a split. So mappings are watched whole.
std::vector<PageRange> UnmapWatch::watch(PageRange range) {
  const bool may_split = is_below_break(range);
  if (may_split && !watch_exactly(range)) return {};
  std::vector<PageRange> parts{range};
  if (!is_current(range)) {
    for (const PageRange mapping : anonymous_mappings_of(range)) {
      if (mapping.end < range.end)
        parts.push_back({mapping.end, std::exchange(parts.back().end, mapping.end)});
      if (may_split || is_current(mapping) || !watch_exactly(mapping)) continue;
      // Whatever is still cached there dates from an earlier mapping.
      const std::lock_guard lock(reader_->mutex);
      reader_->changes.add(mapping);
      reader_->has_changes = true;
    }
    if (!are_current(parts)) return {};
  }
  // This fails if the range is watched through another userfaultfd.
  return may_split || watch_exactly(range) ? parts : std::vector<PageRange>();
}

bool UnmapWatch::watch_exactly(PageRange range) {
  // No page is ever write-protected, so this mode brings the events and no faults.
  uffdio_register request{{range.start, range.end - range.start}, UFFDIO_REGISTER_MODE_WP};
  if (ioctl(reader_->descriptor.get(), UFFDIO_REGISTER, &request) != 0) return false;
  return (request.ioctls & 1U << _UFFDIO_ZEROPAGE) != 0;  // only hugetlbfs lacks it
}

void UnmapWatch::unwatch(PageRange range) {
  if (!is_below_break(range)) return;
  uffdio_range request{range.start, range.end - range.start};
  ioctl(reader_->descriptor.get(), UFFDIO_UNREGISTER, &request);
}

// UFFDIO_CONTINUE is meant for shared memory. On private memory it only fails, in constant time: with EAGAIN
// while a change is under way, with ENOENT unless the range is in one watched mapping, and else with EINVAL.
int UnmapWatch::query(PageRange range) const {
  uffdio_continue request{{range.start, range.end - range.start}, UFFDIO_CONTINUE_MODE_DONTWAKE};
  return ioctl(reader_->descriptor.get(), UFFDIO_CONTINUE, &request) == 0 ? 0 : errno;
}

bool UnmapWatch::are_current(const std::vector<PageRange>& parts) const {
  return std::ranges::all_of(parts, [&](PageRange part) { return is_current(part); });
}

void UnmapWatch::take_changes(FunctionRef<void(PageRange)> changed) {
  if (!reader_->has_changes) return;
  EventReader::Changes taken;
  {
    const std::lock_guard lock(reader_->mutex);
    std::swap(taken, reader_->changes);
    reader_->has_changes = false;
  }
  for (std::size_t i = 0; i < taken.count; ++i) changed(taken.ranges[i]);
}

bool UnmapWatch::passes_self_test(int events) {
  const Size size = os::page_size();
  void* page = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return false;
  const PageRange range = PageRange::around(bytes_at(page, size));
  const bool watched = query(range) == ENOENT && watch_exactly(range) && is_current(range);
  madvise(page, size, MADV_DONTNEED);
  munmap(page, size);
  int seen = 0;
  take_changes([&](PageRange change) { seen += change.contains(range); });
  return watched && seen == events;
}

}  // namespace weft
