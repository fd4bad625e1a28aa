// The adapter, its ports and addresses, and asynchronous events.
#include <sys/eventfd.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstring>

#include "double.hpp"

namespace verbs_double {
namespace {

Context& context_of(ibv_context* context) { return *static_cast<Context*>(context); }

std::uint16_t lid_of(int node, int port) { return static_cast<std::uint16_t>(node * port_count + port - 1); }

ibv_gid gid_of(int node, int port, bool as_ipv4) {
  ibv_gid gid{};
  if (as_ipv4) {
    gid.raw[10] = gid.raw[11] = 0xff;
    gid.raw[12] = 127;
  } else {
    gid.raw[0] = 0xfe;
    gid.raw[1] = 0x80;
  }
  gid.raw[13] = static_cast<std::uint8_t>(port);
  gid.raw[14] = static_cast<std::uint8_t>(node >> 8);
  gid.raw[15] = static_cast<std::uint8_t>(node);
  return gid;
}

// On RoCE the table has holes, and the one entry that routers pass comes last.
std::vector<ibv_gid_entry> gids_of(int port) {
  const auto entry = [&](std::uint32_t index, ibv_gid_type type, bool as_ipv4) {
    return ibv_gid_entry{gid_of(adapter().node, port, as_ipv4), index, static_cast<std::uint32_t>(port), type,
                         0};
  };
  if (!adapter().options.roce) return {entry(0, IBV_GID_TYPE_IB, false)};
  return {entry(0, IBV_GID_TYPE_ROCE_V1, false), entry(1, IBV_GID_TYPE_ROCE_V2, false),
          entry(4, IBV_GID_TYPE_ROCE_V1, true), entry(routable_gid_index, IBV_GID_TYPE_ROCE_V2, true)};
}

}  // namespace

int node_at(const ibv_ah_attr& route) {
  const Options& options = adapter().options;
  require(route.is_global || !(options.roce || options.grh), "this port needs a global route");
  const int node =
      options.roce ? route.grh.dgid.raw[14] << 8 | route.grh.dgid.raw[15] : route.dlid / port_count;
  require(options.roce || route.dlid == lid_of(node, route.port_num), "the LID is not on this port's fabric");
  if (!route.is_global) return node;
  const ibv_gid expected = gid_of(node, route.port_num, options.roce);
  require(std::memcmp(&expected, &route.grh.dgid, sizeof expected) == 0,
          "the remote GID is not the best one");
  require(route.grh.sgid_index == (options.roce ? routable_gid_index : 0),
          "the local GID is not the best one");
  require(route.grh.hop_limit > 1, "the hop limit lets no packet pass a router");
  return node;
}

void raise_event(ibv_context* context, const ibv_async_event& event) {
  context_of(context).events.push_back(event);
  eventfd_write(context->async_fd, 1);
}

void forget_events_of(ibv_context* context, const void* object) {
  require(adapter().unacknowledged_events == 0, "an object was destroyed before an event was acknowledged");
  std::erase_if(context_of(context).events, [&](auto& event) { return event.element.qp == object; });
}

void take_port_down(int port) {
  ibv_async_event event{};
  event.element.port_num = port;
  event.event_type = IBV_EVENT_PORT_ERR;
  for (Context* context : adapter().contexts) raise_event(context, event);
}

}  // namespace verbs_double

using namespace verbs_double;

ibv_device** ibv_get_device_list(int* count) {
  static ibv_device device = [] {
    ibv_device made{};
    made.node_type = IBV_NODE_CA;
    made.transport_type = IBV_TRANSPORT_IB;
    std::strcpy(made.name, "double0");
    return made;
  }();
  *count = 1;
  return new ibv_device* [2] { &device, nullptr };
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

ibv_context* ibv_open_device(ibv_device* device) {
  const Lock lock(adapter().mutex);
  if (adapter().node == 0) adapter().node = join_wire();
  auto* context = new Context{};
  context->device = device;
  context->async_fd = eventfd(0, EFD_CLOEXEC);
  install_operations(context->ops);
  adapter().contexts.insert(context);
  return context;
}

int ibv_close_device(ibv_context* context) {
  const Lock lock(adapter().mutex);
  require(context_of(context).objects == 0, "a device was closed with objects left");
  adapter().contexts.erase(&context_of(context));
  close(context->async_fd);
  delete &context_of(context);
  return 0;
}

int ibv_query_device(ibv_context*, ibv_device_attr* device) {
  *device = {};
  std::strcpy(device->fw_ver, "1.0");
  device->phys_port_cnt = port_count;
  device->max_cqe = most_completions;
  device->max_qp_wr = most_requests;
  device->max_srq = adapter().options.no_srq ? 0 : 16;
  device->max_srq_wr = most_shared_receives;
  device->max_qp_rd_atom = reads_served;
  device->max_qp_init_rd_atom = reads_issued;
  return 0;
}

int(ibv_query_port)(ibv_context*, std::uint8_t number, _compat_ibv_port_attr* result) {
  const Lock lock(adapter().mutex);
  const Options& options = adapter().options;
  if (number < 1 || number > port_count) return EINVAL;
  auto& port = *reinterpret_cast<ibv_port_attr*>(result);
  port.state = adapter().has_begun(options.down, number) ? IBV_PORT_DOWN : IBV_PORT_ACTIVE;
  port.max_mtu = IBV_MTU_4096;
  port.active_mtu = static_cast<ibv_mtu>(std::countr_zero(static_cast<unsigned>(options.mtu / 128)));
  port.gid_tbl_len = 8;
  port.max_msg_sz = largest_request;
  port.lid = options.roce ? 0 : lid_of(adapter().node, number);
  port.active_width = 2;
  port.active_speed = 32;
  port.link_layer = options.roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
  port.flags = options.grh ? IBV_QPF_GRH_REQUIRED : 0;
  return 0;
}

ssize_t _ibv_query_gid_table(ibv_context*, ibv_gid_entry* entries, std::size_t room, std::uint32_t,
                             std::size_t) {
  std::size_t count = 0;
  for (int port = 1; port <= port_count; ++port)
    for (const ibv_gid_entry& entry : gids_of(port)) {
      if (count == room) return -EINVAL;
      entries[count++] = entry;
    }
  return static_cast<ssize_t>(count);
}

ibv_fork_status ibv_is_fork_initialized() {
  return adapter().fork_safe ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}

int ibv_fork_init() {
  adapter().fork_safe = true;
  return 0;
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  const Lock lock(adapter().mutex);
  std::deque<ibv_async_event>& events = context_of(context).events;
  if (events.empty()) {
    eventfd_t count = 0;
    eventfd_read(context->async_fd, &count);
    errno = EAGAIN;
    return -1;
  }
  *event = events.front();
  events.pop_front();
  ++adapter().unacknowledged_events;
  if (event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED)
    static_cast<Pair*>(event->element.qp)->last_receive_reported = true;
  return 0;
}

void ibv_ack_async_event(ibv_async_event*) {
  const Lock lock(adapter().mutex);
  --adapter().unacknowledged_events;
}
