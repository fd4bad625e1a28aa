#include "comm/dynamic_processes.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <cstdlib>

#include "comm/creation.hpp"
#include "p2p/endpoint.hpp"

namespace weft {
namespace {

std::string family_of(JobId job) {
  const char* inherited = std::getenv(family_variable);
  return inherited ? inherited : std::to_string(static_cast<std::uint32_t>(job));
}

}  // namespace

DynamicProcesses::DynamicProcesses(Endpoint& endpoint, AddressBook& address_book)
    : names(endpoint, family_of(endpoint.identity.self.job)),
      spawned_jobs(endpoint),
      endpoint_(endpoint),
      address_book_(address_book) {}

std::string DynamicProcesses::open_port() {
  const auto port = make_ref<ListeningPort>(endpoint_);
  ports_.emplace(port->name(), port);
  return port->name();
}

Ref<ListeningPort> DynamicProcesses::find_port(std::string_view name) const {
  const auto found = ports_.find(name);
  if (found == ports_.end()) fail(ErrorClass::port, "this process has no open port named '{:.300}'", name);
  return found->second;
}

CommunicatorRef DynamicProcesses::join_over_socket(Communicator& comm, int root,
                                                   FunctionRef<PortConnection()> open) {
  std::optional<PortConnection> connection;
  const auto exchange = [&](const PackBuffer& message) {
    if (!connection) connection = open();
    return connection->exchange(message);
  };
  BootstrapCollective ranks = comm.next_bootstrap_collective();
  return join_groups(ranks, root, exchange, comm, address_book_);
}

CommunicatorRef DynamicProcesses::accept(Communicator& comm, int root, FunctionRef<std::string()> port) {
  return join_over_socket(comm, root, [&] {
    const Ref<ListeningPort> listener = find_port(port());
    auto client = listener->accept([&] { return !ports_.contains(listener->name()) || comm.is_revoked; });
    if (!client) endpoint_.failures.throw_if_any(comm);
    if (!client) fail(ErrorClass::port, "another thread closed the port");
    return std::move(*client);
  });
}

CommunicatorRef DynamicProcesses::connect(Communicator& comm, int root,
                                          FunctionRef<ConnectArguments()> arguments) {
  return join_over_socket(comm, root, [&] {
    const ConnectArguments wanted = arguments();
    return connect_to_port(endpoint_, wanted.port, wanted.timeout);
  });
}

CommunicatorRef DynamicProcesses::spawn(Communicator& comm, int root,
                                        FunctionRef<std::vector<SpawnCommand>()> programs) {
  std::optional<SpawnedJob> job;  // at the root
  const bool tolerates_faults = endpoint_.identity.tolerates_faults;
  try {
    CommunicatorRef children = join_over_socket(comm, root, [&] {
      const auto listener = make_ref<ListeningPort>(endpoint_);
      job.emplace(programs(), listener->name(), names.family(),
                  endpoint_.identity.size + spawned_jobs.count_running_processes(), tolerates_faults);
      auto child = listener->accept([&] { return job->exit_status().has_value(); });
      if (!child)
        fail(ErrorClass::spawn, "'{}' could not be started, or ended before it called MPI_Init (status {})",
             job->command(), job->wait());
      return std::move(*child);
    });
    if (job && tolerates_faults) job->release();
    if (job) spawned_jobs.adopt(std::move(*job), children->group);
    return children;
  } catch (...) {
    if (job) job->terminate();
    throw;
  }
}

CommunicatorRef DynamicProcesses::join(Communicator& self, int socket) {
  int type = 0;
  socklen_t length = sizeof type;
  if (::getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &length) != 0 || type != SOCK_STREAM)
    fail(ErrorClass::arg, "descriptor {} is not a stream socket", socket);
  os::Descriptor copy(::fcntl(socket, F_DUPFD_CLOEXEC, 0));
  if (!copy) fail_system("cannot copy descriptor {}", socket);
  return join_over_socket(self, 0, [&] { return PortConnection(endpoint_, std::move(copy)); });
}

void DynamicProcesses::close() {
  ports_.clear();
  names.unpublish_all();
}

}  // namespace weft
