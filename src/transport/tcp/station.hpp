// What the links of one transport share.
#pragma once

#include <memory>

#include "base/list.hpp"
#include "os/socket.hpp"
#include "transport/context.hpp"
#include "transport/tcp/contact.hpp"
#include "transport/tcp/courier.hpp"

namespace weft::tcp {

class TcpLink;

struct Station : Pinned {
  // A read takes many small messages at once, or a whole large one.
  static constexpr Size read_size = link_limits.message + 4 * KiB;

  Station(TransportContext& given, os::Listener listener)
      : context(given),
        clock(given.scheduler()),
        self{given.identity().self, given.identity().host},
        interfaces(os::list_interfaces()),
        contact{listener.port, network_stack(), self.host, listener.addresses},
        courier(std::move(listener.sockets), self, given) {}

  TransportContext& context;
  const os::Scheduler& clock;
  const Introduction self;
  const std::vector<os::Interface> interfaces;  // all of them, whatever WEFT_IFACES says
  const Contact contact;
  Courier courier;

  std::uint64_t polls = 1;
  std::uint64_t last_active_poll = 0;
  List<TcpLink> busy;  // with bytes to write or something to tell the sink

  // One of each serves all links, so that an idle link holds no buffer.
  const std::unique_ptr<std::byte[]> read_buffer = std::make_unique_for_overwrite<std::byte[]>(read_size);
  const std::unique_ptr<std::byte[]> reserved =
      std::make_unique_for_overwrite<std::byte[]>(link_limits.message);
};

}  // namespace weft::tcp
