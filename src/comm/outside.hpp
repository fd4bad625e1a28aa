// This process's dealings with groups that it has no communicator with yet: ports, names and spawned jobs.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.hpp"
#include "comm/address_book.hpp"
#include "comm/communicator.hpp"
#include "comm/name_service.hpp"
#include "comm/spawned_jobs.hpp"

namespace weft {

class Line;
class Port;

class Outside : Pinned {
 public:
  Outside(Endpoint& endpoint, AddressBook& address_book);
  ~Outside();

  std::string open_port();
  void close_port(std::string_view name);

  struct Call {
    std::string port;
    double patience;  // in seconds
  };

  // Collective over `comm`; each gives an intercommunicator. Only the root calls the function that reads
  // its arguments, and an error there is thrown on all.
  CommunicatorRef accept(Communicator& comm, int root, FunctionRef<std::string()> port);
  CommunicatorRef connect(Communicator& comm, int root, FunctionRef<Call()> call);
  CommunicatorRef spawn(Communicator& comm, int root, FunctionRef<std::vector<Program>()> programs);
  // With the process at the other end of a stream socket, which is left as it was found.
  CommunicatorRef join(Communicator& self, int socket);

  void close();

  NameService names;
  SpawnedJobs spawned_jobs;

 private:
  CommunicatorRef bridge_over(Communicator& comm, int root, FunctionRef<Line()> open_line);
  Ref<Port> find_port(std::string_view name) const;

  Endpoint& endpoint_;
  AddressBook& address_book_;
  std::map<std::string, Ref<Port>, std::less<>> ports_;
};

}  // namespace weft
