// The ports of MPI_Open_port, MPI_Comm_accept and MPI_Comm_connect.
//
// A port is a listening TCP socket. Its name holds the addresses and a random key, so only a process that has
// been given the name can connect.
#pragma once

#include <list>

#include "comm/pack_buffer.hpp"
#include "os/scheduler.hpp"
#include "os/socket.hpp"

namespace weft {

class Endpoint;

// Length-prefixed messages over a stream socket, between the leaders of two groups that are connecting.
// Sending and receiving throw ErrorClass::port if the other end has closed the socket.
class PortConnection {
 public:
  PortConnection(Endpoint& endpoint, os::Descriptor socket)
      : endpoint_(&endpoint), socket_(std::move(socket)) {}

  int descriptor() const { return socket_.get(); }

  // Never waits. Bytes that the socket does not accept at once are sent by later receive calls.
  void send(const PackBuffer& message);
  // Never reads past the end of the message, so the user of MPI_Comm_join can go on using the socket.
  std::optional<PackBuffer> try_receive(Size longest = GiB);
  // Returns nothing if the scheduler's clock reaches `deadline` first.
  std::optional<PackBuffer> receive_before(os::Nanoseconds deadline);
  PackBuffer exchange(const PackBuffer& message);

 private:
  void flush();
  bool fill_to(std::size_t size);

  Endpoint* endpoint_;
  os::Descriptor socket_;
  std::string unsent_;
  std::string received_;
};

class ListeningPort : public Counted {
 public:
  explicit ListeningPort(Endpoint& endpoint);

  const std::string& name() const { return name_; }

  // Waits for a client that has the key and has not timed out. Returns nothing once `should_stop` holds.
  std::optional<PortConnection> accept(FunctionRef<bool()> should_stop);

 private:
  void watch(int descriptor, int operation);
  void accept_connections();
  std::optional<PortConnection> find_verified_client();

  Endpoint& endpoint_;
  const os::Listener listener_;
  const std::string key_;
  const std::string name_;
  const os::Descriptor events_;           // an epoll set of `listener_` and `unverified_`
  std::list<PortConnection> unverified_;  // clients that have not sent the key yet
};

// Waits until the server accepts. Throws ErrorClass::port if that takes more than `seconds`.
PortConnection connect_to_port(Endpoint& endpoint, std::string_view name, double seconds);
// True if `name` is from MPI_Open_port, and no TCP connection to it can be made. Uses up no MPI_Comm_accept.
bool is_port_closed(Endpoint& endpoint, std::string_view name);

}  // namespace weft
