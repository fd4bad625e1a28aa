// What a rank shows of itself in its node's shared memory. It can be read without the rank's help: while
// the rank computes, while it is stopped, and after it has died.
#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "bootstrap/bootstrap.hpp"
#include "os/mapping.hpp"
#include "p2p/call_trail.hpp"
#include "watch/record/sites.hpp"

namespace weft::watch {

// Text with room for `capacity` bytes. Readers trust nothing, since a wild pointer may have hit it.
template <std::size_t capacity>
struct PageText {
  static constexpr std::size_t room = capacity;

  void set(std::string_view text) { size = text.copy(bytes.data(), capacity); }
  std::string get() const { return {bytes.data(), std::min(size, capacity)}; }

  std::size_t size;
  std::array<char, capacity> bytes;
};

// All zeros until its rank has begun.
class Page {
 public:
  struct PastCall {
    std::string name, site;
  };

  void open(const Identity& identity);
  bool is_open() const { return layout_ == this_layout; }

  // The latest first.
  std::vector<PastCall> last_calls(std::size_t most) const;
  // "Its last MPI calls were ..." on lines of their own, or nothing.
  std::string tell_last_calls(const std::string& weft_tool) const;

  // A rank that waits or polls for long says where and what for, again and again.
  struct Description {
    std::string bytes;
    os::Nanoseconds age;
  };
  void describe(std::string_view bytes, os::Nanoseconds now);
  // Nothing if the rank has moved on since.
  std::optional<Description> description(os::Nanoseconds now) const;
  // For how long the rank has been seen to make no call. It reads no clock itself, so those who look keep
  // count.
  os::Nanoseconds note_seen(os::Nanoseconds now);

 private:
  static constexpr std::uint64_t this_layout = 0x7765'6674'7061'6701;

  Modules modules() const;

  std::atomic<std::uint64_t> layout_;

 public:
  CallTrail trail;
  ProcessId self;
  std::int32_t job_size, node_size, node_count;
  std::int32_t pid;
  std::uint64_t pid_namespace;  // where the ranks have to watch each other
  std::atomic<bool> has_left;   // by MPI_Finalize
  // In the node's first page: one of its ranks is telling the user why the job ends, or has told as it
  // crashed.
  std::atomic<bool> has_speaker, has_last_words;
  PageText<64> host;
  PageText<24> slurm_job;

 private:
  std::atomic<std::uint64_t> seen_count_;
  std::atomic<os::Nanoseconds> seen_at_;
  std::atomic<os::Nanoseconds> described_at_;  // 0 during a change
  os::Nanoseconds described_wait_;             // as in CallTrail::waiting_since
  PageText<2000> description_;
  std::uintptr_t
      names_origin_;  // a call's name lies this much further on in memory than in the library's file
  PageText<13000> modules_;
};
static_assert(sizeof(Page) <= status_page_size);

// The pages of one node.
class Pages {
 public:
  Pages() = default;
  // For a rank. There are none if `file` is negative or may not grow.
  static Pages make(int file, int count);
  // For an onlooker. There are none unless a rank has made them.
  static Pages find(int file, int count);

  int count() const { return static_cast<int>(mapping_.size() / status_page_size); }
  Page& operator[](int local_index) const {
    return *reinterpret_cast<Page*>(mapping_.data() + local_index * status_page_size);
  }

  // True for the first rank of the node that has a reason to end the job.
  bool claim_floor() const { return count() == 0 || !(*this)[0].has_speaker.exchange(true); }

 private:
  os::Mapping mapping_;
};

}  // namespace weft::watch
