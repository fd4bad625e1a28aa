// MPI's dynamic process model: this process's open ports, published names and spawned jobs.
#pragma once

#include <map>

#include "comm/address_book.hpp"
#include "comm/communicator.hpp"
#include "comm/name_service.hpp"
#include "comm/port.hpp"
#include "comm/spawned_jobs.hpp"

namespace weft {

struct ConnectArguments {
  std::string port;
  double timeout;  // in seconds
};

class DynamicProcesses : NonMovable {
 public:
  DynamicProcesses(Endpoint& endpoint, AddressBook& address_book);

  std::string open_port();
  void close_port(std::string_view name) { ports_.erase(find_port(name)->name()); }

  // Each is collective over `comm` and returns an intercommunicator. Only the root calls the last parameter,
  // which decodes the arguments significant only at the root. An error there is thrown on all ranks.
  CommunicatorRef accept(Communicator& comm, int root, FunctionRef<std::string()> port);
  CommunicatorRef connect(Communicator& comm, int root, FunctionRef<ConnectArguments()> arguments);
  CommunicatorRef spawn(Communicator& comm, int root, FunctionRef<std::vector<SpawnCommand>()> programs);
  // MPI_Comm_join. The socket stays open, with no bytes of Weft's left in it.
  CommunicatorRef join(Communicator& self, int socket);

  void close();

  NameService names;
  SpawnedJobs spawned_jobs;

 private:
  CommunicatorRef join_over_socket(Communicator& comm, int root, FunctionRef<PortConnection()> open);
  Ref<ListeningPort> find_port(std::string_view name) const;

  Endpoint& endpoint_;
  AddressBook& address_book_;
  std::map<std::string, Ref<ListeningPort>, std::less<>> ports_;
};

}  // namespace weft
