// A rank's status page in its node's shared memory. Other processes read it without the rank's help: while
// the rank computes, while it is stopped, and after it has died.
#pragma once

#include <array>

#include "bootstrap/bootstrap.hpp"
#include "os/mapping.hpp"
#include "p2p/call_trail.hpp"
#include "watch/status/call_sites.hpp"

namespace weft::watch {

// Text of at most `Capacity` bytes. get() checks the size, since a wild pointer may have overwritten it.
template <std::size_t Capacity>
struct PageText {
  static constexpr std::size_t capacity = Capacity;

  void set(std::string_view text) { size = text.copy(bytes.data(), Capacity); }
  std::string get() const { return {bytes.data(), std::min(size, Capacity)}; }

  std::size_t size;
  std::array<char, Capacity> bytes;
};

// All zeros until its rank has called open().
class StatusPage {
 public:
  struct PastCall {
    std::string name, site;
  };

  void open(const Identity& identity);
  bool is_open() const { return layout_ == this_layout; }

  // The rank's last MPI calls, the latest first.
  std::vector<PastCall> last_calls(std::size_t most) const;
  // Where it has crashed, and "Its last MPI calls ...", on lines of their own, or nothing.
  std::string describe_last_calls(const std::string& weft_tool) const;

  // During a long wait or polling loop, the rank writes its packed ReportTable rows here at every tick.
  struct Description {
    std::string bytes;
    os::Nanoseconds age;
  };
  // False if they do not fit.
  bool describe(std::string_view bytes, os::Nanoseconds now);
  // Returns nothing if the described wait has ended.
  std::optional<Description> description(os::Nanoseconds now) const;
  // Returns how long the rank has made no MPI call. The rank reads no clock on its fast path, so the readers
  // note when its call count changes.
  os::Nanoseconds note_seen(os::Nanoseconds now);

 private:
  static constexpr std::uint64_t this_layout = 0x7765'6674'7061'6703;

  Modules modules() const;

  std::atomic<std::uint64_t> layout_;

 public:
  CallTrail trail;
  ProcessId self;
  std::int32_t job_size, node_size, node_count;
  std::int32_t pid;
  std::atomic<bool> has_finalized;
  std::atomic<bool> has_reporter;      // in the node's first page: a rank is printing why the job ends
  std::atomic<bool> is_reading_stack;  // in the node's first page: that rank waits for `weft` in fail_job
  std::atomic<bool> has_crash_report;  // in the node's first page: a rank has printed a crash report
  PageText<64> host;
  PageText<24> slurm_job;
  std::int32_t init_thread;  // the id of the thread that started MPI
  PythonThread init_python_thread;
  // What the CrashHandler passes to `weft crash-report`. The pointers are the rank's own.
  struct {
    const void *address, *context;  // si_addr, and the ucontext_t
    int code;                       // si_code
    int memory_file;                // /proc/self/mem
    PythonThread python_thread;
  } crash;

 private:
  std::atomic<std::uint64_t> seen_count_;
  std::atomic<os::Nanoseconds> seen_at_;
  std::atomic<os::Nanoseconds> described_at_;  // 0 during a change
  os::Nanoseconds described_wait_;             // as in CallTrail::waiting_since
  std::uintptr_t names_origin_;                // see origin_of_names
  PageText<11500> modules_;
  PageText<3000> description_;

 public:
  PageText<1200> crash_report;  // written by `weft crash-report`
};
static_assert(sizeof(StatusPage) <= status_page_size);

// The pages of one node.
class StatusPages {
 public:
  StatusPages() = default;
  // For a rank. The result is empty if `file` is negative or may not grow.
  static StatusPages make(int file, int count);
  // For a tool or the launcher. The result is empty unless a rank has made the pages.
  static StatusPages find(int file, int count);

  int count() const { return static_cast<int>(mapping_.size() / status_page_size); }
  StatusPage& operator[](int local_index) const {
    return *reinterpret_cast<StatusPage*>(mapping_.data() + local_index * status_page_size);
  }

  // Returns true to the first rank of the node that calls it, which then prints why the job ends.
  bool claim_reporter() const { return count() == 0 || !(*this)[0].has_reporter.exchange(true); }

 private:
  os::Mapping mapping_;
};

}  // namespace weft::watch
