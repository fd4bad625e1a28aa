#include "transport/verbs/iwarp_connector.hpp"

#include <netinet/in.h>
#include <rdma/rdma_cma.h>

#include <cstring>

#include "transport/verbs/library.hpp"

namespace weft::verbs {
namespace {

constexpr int resolve_milliseconds = 2000;

struct ManagerLibrary {
  os::LoadedLibrary file{"librdmacm.so.1", "rdma-core"};

#define WEFT_RDMA(name) decltype(&::rdma_##name) name = file.required("rdma_" #name)
  WEFT_RDMA(create_event_channel);
  WEFT_RDMA(destroy_event_channel);
  WEFT_RDMA(create_id);
  WEFT_RDMA(destroy_id);
  WEFT_RDMA(bind_addr);
  WEFT_RDMA(listen);
  WEFT_RDMA(get_src_port);
  WEFT_RDMA(resolve_addr);
  WEFT_RDMA(resolve_route);
  WEFT_RDMA(connect);
  WEFT_RDMA(accept);
  WEFT_RDMA(reject);
  WEFT_RDMA(get_cm_event);
  WEFT_RDMA(ack_cm_event);
  WEFT_RDMA(event_str);
#undef WEFT_RDMA
};

const ManagerLibrary& rdma() {
  static const ManagerLibrary library;
  return library;
}

struct SocketAddress {
  SocketAddress(const os::IpAddress& address, std::uint16_t port) {
    value.sin_family = AF_INET;
    value.sin_port = htons(port);
    std::memcpy(&value.sin_addr, &address.octets[os::IpAddress::v4_prefix / 8], sizeof value.sin_addr);
  }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&value); }

  sockaddr_in value{};
};

std::unique_ptr<rdma_cm_id, DestroyCmObject> make_id(rdma_event_channel* channel,
                                                     IwarpConnector::Connection* connection) {
  rdma_cm_id* id = nullptr;
  if (rdma().create_id(channel, &id, connection, RDMA_PS_TCP) != 0) fail_system("rdma_create_id failed");
  return std::unique_ptr<rdma_cm_id, DestroyCmObject>(id);
}

// librdmacm did not create the queue pair, so it is given the number.
rdma_conn_param parameters_of(const IwarpConnector::Connection& connection) {
  return {.private_data = &connection.token,
          .private_data_len = sizeof connection.token,
          .responder_resources = connection.reads_in,
          .initiator_depth = connection.reads_out,
          .qp_num = connection.pair_number};
}

void continue_connecting(IwarpConnector::Connection& connection, rdma_cm_event_type event, int status) {
  rdma_conn_param parameters = parameters_of(connection);
  if (event == RDMA_CM_EVENT_ADDR_RESOLVED)
    status = rdma().resolve_route(connection.id.get(), resolve_milliseconds) == 0 ? 0 : errno;
  else if (event == RDMA_CM_EVENT_ROUTE_RESOLVED)
    status = rdma().connect(connection.id.get(), &parameters) == 0 ? 0 : errno;
  else if (event == RDMA_CM_EVENT_ESTABLISHED)
    connection.established = true;
  else if (status == 0)
    status = ECONNRESET;
  if (status != 0)
    connection.failure =
        fmt::format("the connection ended at {} ({})", rdma().event_str(event), errno_text(std::abs(status)));
}

}  // namespace

void DestroyCmObject::operator()(rdma_cm_id* id) const { rdma().destroy_id(id); }
void DestroyCmObject::operator()(rdma_event_channel* channel) const { rdma().destroy_event_channel(channel); }

IwarpConnector::IwarpConnector(const os::IpAddress& address)
    : address_(address), channel_(rdma().create_event_channel()) {
  if (!channel_) fail_system("rdma_create_event_channel failed");
  make_nonblocking(channel_->fd);
  listener_ = make_id(channel_.get(), nullptr);
  if (rdma().bind_addr(listener_.get(), SocketAddress(address, 0).get()) != 0 ||
      rdma().listen(listener_.get(), SOMAXCONN) != 0)
    fail_system("librdmacm cannot listen on {}", address.text());
  // The kernel picks the device by the address alone.
  if (listener_->verbs && listener_->verbs->device->transport_type != IBV_TRANSPORT_IWARP)
    fail(ErrorClass::other, "its address {} also belongs to {}, which gets the connections", address.text(),
         listener_->verbs->device->name);
}

std::uint16_t IwarpConnector::port() const { return ntohs(rdma().get_src_port(listener_.get())); }

int IwarpConnector::descriptor() const { return channel_->fd; }

void IwarpConnector::connect(Connection& connection, const os::SocketAddress& to) {
  connection.id = make_id(channel_.get(), &connection);
  if (rdma().resolve_addr(connection.id.get(), SocketAddress(address_, 0).get(),
                          SocketAddress(to.address, to.port).get(), resolve_milliseconds) != 0)
    fail_system("librdmacm cannot resolve {}", to.text());
}

bool IwarpConnector::poll() {
  bool moved = false;
  for (rdma_cm_event* pending = nullptr; rdma().get_cm_event(channel_.get(), &pending) == 0; moved = true) {
    const rdma_cm_event event = *pending;
    const bool is_request = event.event == RDMA_CM_EVENT_CONNECT_REQUEST;
    std::uint64_t token = 0;
    if (is_request && event.param.conn.private_data_len >= sizeof token)
      std::memcpy(&token, event.param.conn.private_data, sizeof token);
    rdma().ack_cm_event(pending);
    if (is_request)
      accept(event.id, token);
    else if (event.id->context)
      continue_connecting(*static_cast<Connection*>(event.id->context), event.event, event.status);
  }
  return moved;
}

void IwarpConnector::accept(rdma_cm_id* id, std::uint64_t token) {
  std::unique_ptr<rdma_cm_id, DestroyCmObject> incoming(id);
  for (Connection& connection : expected_) {
    if (connection.token != token) continue;
    connection.unlink();
    connection.id = std::move(incoming);
    id->context = &connection;
    rdma_conn_param parameters = parameters_of(connection);
    if (rdma().accept(id, &parameters) != 0) connection.failure = "rdma_accept failed: " + errno_text(errno);
    return;
  }
  rdma().reject(id, nullptr, 0);
}

}  // namespace weft::verbs
