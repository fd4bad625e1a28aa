// The state that all links of one verbs transport share.
#pragma once

#include "transport/verbs/control.hpp"
#include "transport/verbs/dead_paths.hpp"
#include "transport/verbs/registrations.hpp"

namespace weft::verbs {

// How often the links are checked for stalls.
inline constexpr os::Nanoseconds tick = 250 * os::millisecond;
inline constexpr int ticks_a_second = os::second / tick;

class VerbsLink;

// Where a link stands with its queue pairs. connection.cpp has the protocol.
enum class Phase : std::uint8_t {
  closed,
  asked,   // the responder has sent `hello`
  queued,  // for a slot
  open,    // it holds a slot, and its lanes connect or are connected
  closing,
  unanswered,  // the peer has not agreed to close; the slot is free, but the queue pairs stay
};

// Bounds the links that have queue pairs.
struct ConnectionSlots {
  Size& count(Phase phase) { return counts[static_cast<std::size_t>(phase)]; }
  Size held() { return count(Phase::open) + count(Phase::closing); }

  Size most = 1;
  Size limit = 1;            // below `most` for a while after a queue pair has been refused
  bool was_refused = false;  // within the last second
  std::array<Size, 6> counts{};
  List<VerbsLink, ConnectionSlots> queued, open;
};

struct SharedState : NonMovable {
  SharedState(TransportContext& given, Control::Handler& handler, std::vector<RdmaPort> found)
      : context(given), settings(given.settings()), ports(std::move(found)), control(given, handler, ports) {}

  TransportContext& context;
  const Settings& settings;
  VerbsAddress address;
  bool may_use_tcp = false;

  std::vector<RdmaPort> ports;
  PostBatch batch;
  std::vector<std::unique_ptr<Rail>> rails;
  Registrations registrations{context, rails};
  Control control;
  Traffic tcp_traffic{"tcp"};
  ConnectionSlots slots;
  DeadPaths dead_paths;

  Sink* sink = nullptr;  // during a poll
  // Links with unfinished work. When `needs_advance` is set, all are advanced, since one link may have freed
  // the buffers or queue entries that another waits for.
  List<VerbsLink, SharedState> busy;
  bool needs_advance = false;
};

}  // namespace weft::verbs
