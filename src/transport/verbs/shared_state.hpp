// The state that all links of one verbs transport share.
#pragma once

#include <memory>
#include <vector>

#include "transport/verbs/control.hpp"
#include "transport/verbs/registrations.hpp"

namespace weft::verbs {

// How often the links are checked for stalls.
inline constexpr os::Nanoseconds tick = 250 * os::millisecond;
inline constexpr int ticks_a_second = os::second / tick;

class VerbsLink;

struct SharedState : NonMovable {
  SharedState(TransportContext& given, Control::Handler& handler, std::vector<RdmaPort> found)
      : context(given), settings(given.settings()), ports(std::move(found)), control(given, handler, ports) {}

  TransportContext& context;
  const Settings& settings;
  VerbsAddress address;
  Size most_in_flight = 0;  // the limit on bytes of reads and writes in flight on one rail
  bool may_use_tcp = false;

  std::vector<RdmaPort> ports;
  PostBatch batch;
  std::vector<std::unique_ptr<Rail>> rails;
  Registrations registrations{context, rails};
  Control control;
  Traffic tcp_traffic{"tcp"};

  Sink* sink = nullptr;  // during a poll
  // Links with unfinished work. When `needs_advance` is set, all are advanced, since one link may have freed
  // the buffers or queue entries that another waits for.
  List<VerbsLink, SharedState> busy;
  bool needs_advance = false;
};

}  // namespace weft::verbs
