#include "check/windows.hpp"

#include <algorithm>

#include "api/objects/win.hpp"
#include "base/checked.hpp"
#include "datatype/cursor.hpp"

namespace weft::check {
namespace {

// Bounds on the work and the memory. A fault beyond them is missed.
constexpr int most_pending_accesses = 1024;  // to one target
constexpr std::size_t most_ranges = 48;      // of one access, so that they fit a note
constexpr int watched_fetches_per_site = 16;
constexpr Size watched_window_bytes = 1 * MiB;

bool is_access(const Row& row) {
  return row.find("target_buffer") || (row.find("target") && row.find("datatype"));
}

std::size_t window_checksum(const rma::Part& memory) {
  return std::hash<std::string_view>()(
      {static_cast<const char*>(memory.base), std::size_t(std::min(memory.size, watched_window_bytes))});
}

std::vector<Range> first_ranges(const Buffer& place) {
  std::vector<Range> ranges;
  for (Cursor cursor(place); cursor.remaining() > 0 && ranges.size() < most_ranges;) {
    const MutableBytes run = cursor.next_run(cursor.remaining());
    const auto start = reinterpret_cast<Size>(run.data());
    ranges.push_back({start, start + std::ssize(run)});
  }
  return ranges;
}

std::string describe_access(const Access& access) {
  return access.remote ? access.remote->describe() : describe(access.call);
}

}  // namespace

struct Windows::AccessArguments {
  AccessArguments(const CheckerHost& host, const Invocation& call) {
    const Row& row = call.row;
    if (const Parameter* target = row.find("target_buffer")) {
      rank = static_cast<int>(call.word(*target));
      displacement = call.word(*target, 1);
      count = call.word(*target, 2);
      type_handle = call.word(*target, 3);
    } else {
      rank = call.number("target");
      displacement = call.word(*row.find("address"));
      type_handle = call.word(*row.find("datatype"));
    }
    type = host.datatype(type_handle);
    const Operation* op = row.find("op") ? host.operation(call.word(*row.find("op"))) : nullptr;
    if (!type || count < 0 || (row.find("op") && !op)) throw InvalidArgument();
    if (op || !row.find("target_buffer"))
      kind = op && op->id() == OpId::no_op ? AccessKind::atomic_read : AccessKind::accumulate;
    else
      kind = row.parameters[0].direction == Parameter::Direction::out ? AccessKind::get : AccessKind::put;
  }

  int rank;
  Size displacement;
  Size count = 1;
  Handle type_handle;
  const Datatype* type;
  AccessKind kind;
};

// The Ranges follow it.
struct Windows::AccessNote {
  NoteKind kind = NoteKind::access;
  Labels::Label label;
  ContextId window;
  std::uint64_t epoch;
  AccessKind access;
  std::uint32_t ranges;
};

void Windows::before(Invocation& call) {
  const Row& row = call.row;
  if (is_access(row)) return read_access(call);
  if (row.body == "win_create" || row.body == "win_attach")
    return call.uses(Buffer::of_bytes(call.pointer(*row.find("buffer")), call.word(*row.find("address"))),
                     "base", false);
  if (row.find("win", Parameter::Direction::out)) return;

  auto& win = call.object<api::WinObject>(*row.find("win"));
  const ContextId context = win.engine.communicator().context;
  Window& window = windows_[context];
  if (row.body == "win_fence") before_fence(call, win, window);
  if (row.body == "win_fence" || row.body == "win_complete" || row.body.starts_with("win_unlock") ||
      row.body.starts_with("win_flush"))
    complete(call, window);
  if (row.body == "win_free") {
    if (window.memory) memory_.check_still_there(*window.memory, call.call);
    host_.poll();
    call.freed = context;
  }
}

void Windows::read_access(Invocation& call) const {
  const AccessArguments target(host_, call);
  if (target.rank == host_.constants.proc_null) return;
  for (const Parameter& data : call.row.parameters) {
    const bool is_written = data.direction == Parameter::Direction::out;
    if ((!data.kind.ends_with("data") && data.kind != "buffer") ||
        (target.kind == AccessKind::atomic_read && !is_written))
      continue;
    const Buffer buffer =
        data.kind == "buffer" ? call.buffer(call.pointer(data), 1, target.type_handle) : call.buffer(data);
    call.uses(buffer, data.name, is_written);

    // The side that receives may have room for more.
    const Size target_bytes = checked_multiply(target.count, target.type->size());
    const Size bytes = std::min(buffer.size(), target_bytes);
    const std::optional<Fault> fault =
        TypeSignature::of(*buffer.type, bytes).differs_from(TypeSignature::of(*target.type, bytes));
    if (fault && reporter_.looks_for(*fault))
      reporter_.report(
          *fault, call.call,
          fmt::format("{} is {}, but the target is {}", data.name, amount_words(buffer.size(), *buffer.type),
                      amount_words(target_bytes, *target.type)));
  }
}

void Windows::before_fence(const Invocation& call, api::WinObject& win, Window& window) {
  const api::Abi& constants = host_.constants;
  const auto asserts = [&](int mode) { return (call.number("int") & mode) != 0; };
  if (reporter_.looks_for(Fault::assertions)) {
    if (asserts(constants.mode_noprecede) && window.fenced_access)
      reporter_.report(Fault::assertions, call.call,
                       fmt::format("it asserts MPI_MODE_NOPRECEDE, but completes the {}",
                                   describe(*window.fenced_access)));
    if (asserts(constants.mode_nostore) && window.checksum &&
        *window.checksum != window_checksum(win.engine.own_part()))
      reporter_.report(Fault::assertions, call.call,
                       fmt::format("it asserts MPI_MODE_NOSTORE, but the window was changed after the {}",
                                   describe(window.epochs[window.fences % 2].fence)));
  }
  if (const auto step = agreements_.begin(win.engine.communicator(), call.call))
    agreements_.share(*step, {.has_no_precede = asserts(constants.mode_noprecede),
                              .has_no_succeed = asserts(constants.mode_nosucceed)});
  window.fenced_access.reset();
  ++window.fences;
  window.epochs[window.fences % 2] = {window.fences, call.call, asserts(constants.mode_noput)};
}

void Windows::complete(const Invocation& call, Window& window) const {
  auto [first, last] = call.row.find("target") ? window.pending.equal_range(call.number("target"))
                                               : std::pair(window.pending.begin(), window.pending.end());
  for (auto at = first; at != last; ++at) busy_.check_unchanged(at->second.buffers, call.call);
  window.pending.erase(first, last);
}

void Windows::after(Invocation& call, BusyBuffers::Held& held) {
  const Row& row = call.row;
  if (call.freed) return void(windows_.erase(*call.freed));
  auto& win = call.object<api::WinObject>(*row.find("win"));
  Window& window = windows_[win.engine.communicator().context];
  if (is_access(row)) return after_access(call, win, window, held);
  if (row.body == "win_create" && !call.buffers.empty() && !call.buffers[0].buffer.device)
    window.memory = memory_.lend(call.buffers[0].buffer.base, call.call);
  if (row.body == "win_start" || row.body == "win_complete") window.is_started = row.body == "win_start";
  // Any synchronisation ends the time that MPI_MODE_NOSTORE speaks of.
  window.checksum.reset();
  if (row.body != "win_fence") return;
  // In a shared window, other ranks may store too.
  if (window.epochs[window.fences % 2].has_no_put && win.engine.flavor() != rma::Flavor::shared &&
      (call.number("int") & host_.constants.mode_nosucceed) == 0)
    window.checksum = window_checksum(win.engine.own_part());
  host_.poll();
}

void Windows::after_access(Invocation& call, api::WinObject& win, Window& window, BusyBuffers::Held& held) {
  const AccessArguments target(host_, call);
  // The request of an access may complete it, which is not followed.
  if (target.rank == host_.constants.proc_null || call.row.request_position >= 0) return;
  const bool is_fenced = !window.is_started && !win.engine.epochs().is_passive();
  if (is_fenced && !window.fenced_access) window.fenced_access = call.call;
  if (window.pending[target.rank].count++ >= most_pending_accesses) return;

  // Fetched data can be watched only once it has arrived, and waiting for it each time would be slow.
  const bool fetches = std::ranges::any_of(call.buffers, &BufferArgument::is_written);
  const bool waits = fetches && reporter_.looks_for(Fault::modified) && reporter_.looks_for(Fault::overlap) &&
                     !host_.state.progress().has_concurrent_callers() &&
                     fetches_by_site_[call.call.site] < watched_fetches_per_site;
  if (waits) {
    ++fetches_by_site_[call.call.site];
    host_.complete_locally(win);
  }
  busy_.watch(held, waits);
  Pending& pending = window.pending[target.rank];
  for (auto& entry : std::exchange(held, {})) pending.buffers.push_back(std::move(entry));

  if (call.buffers.empty()) return;
  const Size offset = checked_multiply(target.displacement, host_.displacement_unit(win, target.rank));
  // The origin may use less than the target's datatype describes.
  const Size count =
      std::min(target.count, call.buffers[0].buffer.size() / std::max<Size>(target.type->size(), 1));
  const std::vector<Range> ranges = first_ranges({reinterpret_cast<void*>(offset), count, target.type});
  const ProcessId peer = win.engine.communicator().group->at(target.rank);
  if (!is_fenced) {
    const Datatype& unit = unit_of(*target.type);
    const Access access{target.kind, TypeSignature::of(unit, unit.size()), nullptr, call.call};
    if (const auto conflict = pending.log.add(access, ranges);
        conflict && reporter_.looks_for(Fault::conflicts))
      report(access, *conflict, peer.rank, call.call);
  } else if (const Labels::Label label = labels_.define_for(peer, call.call, *target.type)) {
    const AccessNote note{.label = label,
                          .window = win.engine.communicator().context,
                          .epoch = window.fences,
                          .access = target.kind,
                          .ranges = static_cast<std::uint32_t>(ranges.size())};
    std::vector<std::byte> bytes(sizeof note + ranges.size() * sizeof(Range));
    std::memcpy(bytes.data(), &note, sizeof note);
    std::ranges::copy(std::as_bytes(std::span(ranges)), bytes.begin() + sizeof note);
    host_.send_note(peer, bytes);
  }
}

void Windows::on_note(ProcessId sender, Bytes bytes) {
  const auto note = read_note<AccessNote>(bytes);
  const auto window = windows_.find(note.window);
  const RemoteCall* origin = labels_.find(sender, note.label);
  if (window == windows_.end() || !origin) return;
  FenceEpoch& epoch = window->second.epochs[note.epoch % 2];
  if (epoch.number != note.epoch || note.ranges == 0) return;

  std::vector<Range> ranges;
  for (bytes = bytes.subspan(sizeof note); ranges.size() < note.ranges; bytes = bytes.subspan(sizeof(Range)))
    ranges.push_back(read_note<Range>(bytes));
  const Access access{note.access, origin->unit, origin};
  if (epoch.has_no_put && access.is_update() && reporter_.looks_for(Fault::assertions))
    reporter_.report(Fault::assertions, epoch.fence,
                     fmt::format("it asserts MPI_MODE_NOPUT, but the {} then updates this rank's window",
                                 describe_access(access)));
  if (const auto conflict = epoch.log.add(access, ranges); conflict && reporter_.looks_for(Fault::conflicts))
    report(access, *conflict, host_.state.process().identity().self.rank, epoch.fence);
}

void Windows::report(const Access& access, const AccessLog::Conflict& conflict, int target,
                     const Call& at) const {
  const std::string later = access.remote ? "the " + describe_access(access) : "this call";
  reporter_.report(
      Fault::conflicts, at,
      fmt::format("the {} and {} conflict at byte {} of the window of rank {}, {}",
                  describe_access(conflict.earlier), later, conflict.byte, target,
                  access.remote ? "in the epoch that this fence begins" : "with no flush between them"));
}

}  // namespace weft::check
