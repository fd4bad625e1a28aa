#include "transport/verbs/unmap_watch.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <limits>
#include <mutex>
#include <vector>

#include "base/text.hpp"
#include "os/descriptor.hpp"
#include "os/files.hpp"
#include "os/mapping.hpp"
#include "os/thread.hpp"

namespace weft::verbs {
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

std::unique_ptr<UnmapWatch> UnmapWatch::start() try {
  const auto reader = std::make_shared<EventReader>();
  reader->descriptor = os::Descriptor(
      static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY)));
  uffdio_api api{UFFD_API, UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP};
  if (!reader->descriptor || ioctl(reader->descriptor.get(), UFFDIO_API, &api) != 0) return nullptr;

  os::start_background_thread("unmaps", [reader] { reader->run(); }).detach();
  std::unique_ptr<UnmapWatch> watch(new UnmapWatch(reader));
  return watch->passes_self_test() ? std::move(watch) : nullptr;
} catch (const Error&) {
  return nullptr;  // no thread could be started
}

// Watching part of a mapping splits it, and mremap fails across a split. So mappings are watched whole.
bool UnmapWatch::watch(PageRange range) {
  if (!is_below_break(range) && !is_current(range)) {
    for (const PageRange mapping : anonymous_mappings_of(range)) {
      if (is_current(mapping) || !watch_exactly(mapping)) continue;
      // Whatever is still cached there dates from an earlier mapping.
      const std::lock_guard lock(reader_->mutex);
      reader_->changes.add(mapping);
      reader_->has_changes = true;
    }
    if (!is_current(range)) return false;
  }
  return watch_exactly(range);  // fails if the range is watched through another userfaultfd
}

bool UnmapWatch::watch_exactly(PageRange range) {
  // No page is ever write-protected, so this mode brings the events and no faults.
  uffdio_register request{{range.start, range.end - range.start}, UFFDIO_REGISTER_MODE_WP};
  if (ioctl(reader_->descriptor.get(), UFFDIO_REGISTER, &request) != 0) return false;
  const bool is_hugetlbfs = !(request.ioctls & 1U << _UFFDIO_ZEROPAGE);
  return !is_hugetlbfs && is_current(range);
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

bool UnmapWatch::is_current(PageRange range) const { return query(range) == EINVAL; }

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

bool UnmapWatch::passes_self_test() {
  const Size size = os::page_size();
  void* page = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return false;
  const PageRange range = PageRange::around(bytes_at(page, size));
  const bool watched = query(range) == ENOENT && watch_exactly(range);
  madvise(page, size, MADV_DONTNEED);
  munmap(page, size);
  int seen = 0;
  take_changes([&](PageRange change) { seen += change.contains(range); });
  return watched && seen == 2;
}

}  // namespace weft::verbs
