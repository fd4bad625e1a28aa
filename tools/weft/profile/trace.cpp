// The trace in the Trace Event format. A rank is a process, a call is a complete event ("X"), and a message
// is a flow from the call that sent it ("s") to the call in which it arrived ("f").
#include <fmt/core.h>

#include <cmath>

#include "weft/profile/report.hpp"
#include "weft/profile/words.hpp"

namespace weft::tool::profile {
namespace {

using watch::TraceEvent;

constexpr int trace_version = 1;

// Gives a send and its receive the same number, and 0 to an event whose other end is not in the trace. MPI
// matches the messages of one envelope in order. Those of different sizes may complete out of order.
std::vector<std::vector<Size>> number_messages(const Profile& profile) {
  using Envelope = std::tuple<int, int, std::uint64_t, int, Size>;
  std::map<Envelope, std::vector<Size*>> sends;  // the latest first
  std::vector<std::vector<Size>> numbers;
  for (const Rank& rank : profile.ranks) numbers.emplace_back(rank.events.size());
  for (int rank = 0; rank < std::ssize(profile.ranks); ++rank)
    for (std::size_t i = profile.ranks[rank].events.size(); i-- > 0;)
      if (const TraceEvent& event = profile.ranks[rank].events[i]; event.kind == TraceEvent::send)
        sends[{rank, event.peer, event.context, event.tag, event.bytes}].push_back(&numbers[rank][i]);
  Size count = 0;
  for (int rank = 0; rank < std::ssize(profile.ranks); ++rank) {
    for (std::size_t i = 0; i < profile.ranks[rank].events.size(); ++i) {
      const TraceEvent& event = profile.ranks[rank].events[i];
      if (event.kind != TraceEvent::receive) continue;
      const auto found = sends.find({event.peer, rank, event.context, event.tag, event.bytes});
      if (found == sends.end() || found->second.empty()) continue;
      *found->second.back() = numbers[rank][i] = ++count;
      found->second.pop_back();
    }
  }
  return numbers;
}

class TraceWriter {
 public:
  TraceWriter(const Profile& profile, std::FILE* file) : profile_(profile), file_(file) {
    for (const Site& site : profile.sites) {
      std::string place = "\"at\":" + json_string(site.at);
      if (!site.callers.empty())
        place +=
            ",\"caller\":" + json_string(site.callers[std::max<std::size_t>(site.telling_callers, 1) - 1]);
      sites_.push_back({json_string(site.call), std::move(place)});
    }
  }

  void write() {
    put(file_,
        fmt::format(
            R"({{"displayTimeUnit":"ns","otherData":{{"format":"weft-trace","version":{},"program":{},)"
            R"("complete":{},"simulated":{},"clock_error_seconds":{}}},"traceEvents":[)",
            trace_version, json_string(text_in(profile_.job.program)), profile_.is_complete,
            profile_.job.is_simulated, fraction(profile_.clock_error, os::second)));
    const auto numbers = number_messages(profile_);
    for (const Rank& rank : profile_.ranks)
      if (rank.is_recorded()) write_rank(rank, numbers[rank.header.rank]);
    put(file_, "\n]}\n");
  }

 private:
  struct SiteText {
    std::string name, place;
  };
  // What a call has sent and received.
  struct Messages {
    const TraceEvent* last = nullptr;
    Size count = 0, bytes = 0;
  };

  template <class... Args>
  void emit(fmt::format_string<Args...> format, Args&&... args) {
    put(file_, std::exchange(separator_, ",\n"));
    put(file_, fmt::format(format, std::forward<Args>(args)...));
  }

  // The rank's clock is taken to have drifted evenly between its two comparisons with rank 0's.
  static Nanoseconds aligned(const Rank& rank, Nanoseconds time) {
    return std::max<Nanoseconds>(
        time - std::llround(fraction(time, rank.header.end) * static_cast<double>(rank.header.drift)), 0);
  }
  static std::string microseconds(Nanoseconds time) {
    return fmt::format("{}.{:03}", time / 1000, time % 1000);
  }

  // For each event that is a message, the call of its thread that it lies in; null if there is none.
  static std::vector<const TraceEvent*> enclosing_calls(const Rank& rank) {
    std::vector<const TraceEvent*> calls;
    std::map<std::uint32_t, std::vector<const TraceEvent*>> open;  // by thread
    for (const TraceEvent& event : rank.events) {
      std::vector<const TraceEvent*>& stack = open[event.thread];
      const bool is_call = event.kind == TraceEvent::call;
      while (!stack.empty() && stack.back()->end >= 0 && stack.back()->end < event.start + is_call)
        stack.pop_back();
      calls.push_back(is_call || stack.empty() ? nullptr : stack.back());
      if (is_call) stack.push_back(&event);
    }
    return calls;
  }

  void write_rank(const Rank& rank, const std::vector<Size>& numbers) {
    const int pid = rank.header.rank;
    emit(R"({{"ph":"M","pid":{},"name":"process_name","args":{{"name":{}}}}})", pid,
         json_string(fmt::format("rank {} on {}", pid, text_in(rank.header.host))));
    emit(R"({{"ph":"M","pid":{0},"name":"process_sort_index","args":{{"sort_index":{0}}}}})", pid);

    const std::vector<const TraceEvent*> calls = enclosing_calls(rank);
    std::vector<Messages> messages(rank.events.size());
    for (std::size_t i = 0; i < calls.size(); ++i) {
      // A receive that merely arrives during a call belongs to the MPI_Irecv that started it.
      if (!calls[i] || calls[i]->site != rank.events[i].site) continue;
      Messages& own = messages[calls[i] - rank.events.data()];
      own = {&rank.events[i], own.count + 1, own.bytes + rank.events[i].bytes};
    }
    std::map<std::uint32_t, Size> threads;
    for (std::size_t i = 0; i < rank.events.size(); ++i) {
      const TraceEvent& event = rank.events[i];
      if (event.site == no_site) continue;
      // Perfetto takes thread ids to be unique among all processes, and 0 to be the idle thread.
      const auto [thread, is_new] = threads.try_emplace(event.thread, last_thread_ + 1);
      if (is_new)
        emit(R"({{"ph":"M","pid":{},"tid":{},"name":"thread_name","args":{{"name":"rank {} thread {}"}}}})",
             pid, ++last_thread_, pid, threads.size() - 1);
      const std::string where = fmt::format(R"("pid":{},"tid":{},"ts":{})", pid, thread->second,
                                            microseconds(aligned(rank, event.start)));
      if (event.kind == TraceEvent::call) write_call(rank, event, messages[i], where);
      if (event.kind == TraceEvent::receive && !calls[i])
        emit(
            R"({{"ph":"X","cat":"message","name":"receive in the background",{},"dur":0.001,"args":{{{}}}}})",
            where, sites_[event.site].place);
      if (numbers[i] == 0) continue;
      const bool is_send = event.kind == TraceEvent::send;
      emit(
          R"({{"ph":{},"cat":"message","name":"message","id":{},{},"args":{{"from":{},"to":{},"tag":{},"bytes":{}}}}})",
          is_send ? R"("s")" : R"("f","bp":"e")", numbers[i], where, is_send ? pid : event.peer,
          is_send ? event.peer : pid, event.tag, event.bytes);
    }
    if (!rank.events.empty() && std::ssize(rank.events) == rank.header.event_capacity)
      emit(R"({{"ph":"i","s":"p","cat":"trace","name":"the trace is full","pid":{},"tid":{},"ts":{}}})", pid,
           last_thread_, microseconds(aligned(rank, rank.events.back().start)));
  }

  void write_call(const Rank& rank, const TraceEvent& call, const Messages& messages,
                  const std::string& where) {
    std::string args = sites_[call.site].place;
    if (messages.count > 0 || call.bytes > 0)
      args += fmt::format(R"(,"bytes":{})", call.bytes + messages.bytes);
    if (messages.count == 1 && messages.last->peer >= 0)
      args += fmt::format(R"(,"peer":{})", messages.last->peer);
    if (messages.count == 1 &&
        (messages.last->kind == TraceEvent::send || messages.last->kind == TraceEvent::receive))
      args += fmt::format(R"(,"tag":{})", messages.last->tag);
    if (call.end < 0) args += R"(,"unfinished":true)";
    const Nanoseconds length =
        aligned(rank, call.end < 0 ? rank.header.end : call.end) - aligned(rank, call.start);
    emit(R"({{"ph":"X","cat":"call","name":{},{},"dur":{},"args":{{{}}}}})", sites_[call.site].name, where,
         microseconds(std::max<Nanoseconds>(length, 0)), args);
  }

  const Profile& profile_;
  std::FILE* file_;
  std::vector<SiteText> sites_;
  const char* separator_ = "\n";
  Size last_thread_ = 0;
};

}  // namespace

void write_trace(const Profile& profile, std::FILE* file) { TraceWriter(profile, file).write(); }

}  // namespace weft::tool::profile
