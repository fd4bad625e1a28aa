// The state that all links of one TCP transport share.
#pragma once

#include "base/list.hpp"
#include "transport/tcp/address.hpp"
#include "transport/tcp/connection_thread.hpp"

namespace weft::tcp {

class TcpLink;

struct SharedState : NonMovable {
  // Large enough for many small messages in one read, or a whole large one.
  static constexpr Size read_size = link_limits.message + 4 * KiB;

  SharedState(TransportContext& given, os::Listener listener)
      : context(given),
        clock(given.scheduler()),
        self{given.identity().self, given.identity().host},
        interfaces(os::list_interfaces()),
        address{listener.port, network_stack(), self.host, listener.addresses},
        connection_thread(std::move(listener.sockets), self, given) {}

  TransportContext& context;
  const os::Scheduler& clock;
  const ProcessName self;
  const std::vector<os::Interface> interfaces;  // all of them, whatever WEFT_IFACES says
  const TcpAddress address;
  ConnectionThread connection_thread;

  std::uint64_t polls = 1;
  std::uint64_t last_active_poll = 0;
  List<TcpLink> busy;  // links with bytes to write or something to report to the sink

  // One of each serves all links, so that an idle link holds no buffer.
  const std::unique_ptr<std::byte[]> read_buffer = std::make_unique_for_overwrite<std::byte[]>(read_size);
  const std::unique_ptr<std::byte[]> reserved =
      std::make_unique_for_overwrite<std::byte[]>(link_limits.message);
};

}  // namespace weft::tcp
