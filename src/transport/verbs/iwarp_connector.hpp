// Connects the queue pairs of an iWARP port, which only librdmacm can do. Other ports never load it.
#pragma once

#include <memory>

#include "base/list.hpp"
#include "os/ip_address.hpp"

struct rdma_cm_id;
struct rdma_event_channel;

namespace weft::verbs {

struct DestroyCmObject {
  void operator()(rdma_cm_id* id) const;
  void operator()(rdma_event_channel* channel) const;
};

class IwarpConnector : NonMovable {
 public:
  // One end of one connection.
  struct Connection : Hook<> {
    ~Connection() {
      if (is_linked()) unlink();
    }

    std::uint32_t pair_number = 0;
    std::uint64_t token = 0;  // admits the connecting side, which got it over the control connection
    std::uint8_t reads_in = 0, reads_out = 0;
    bool established = false;
    std::string failure;
    std::unique_ptr<rdma_cm_id, DestroyCmObject> id;
  };

  explicit IwarpConnector(const os::IpAddress& address);

  std::uint16_t port() const;
  int descriptor() const;

  void connect(Connection& connection, const os::SocketAddress& to);
  void expect(Connection& connection) { expected_.push_back(connection); }
  // Handles librdmacm's events. True if there were any.
  bool poll();

 private:
  void accept(rdma_cm_id* id, std::uint64_t token);

  os::IpAddress address_;
  std::unique_ptr<rdma_event_channel, DestroyCmObject> channel_;
  std::unique_ptr<rdma_cm_id, DestroyCmObject> listener_;
  List<Connection> expected_;
};

}  // namespace weft::verbs
