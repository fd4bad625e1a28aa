#include "comm/outside.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <cstdint>
#include <cstdlib>

#include "comm/bridge.hpp"
#include "comm/port.hpp"
#include "p2p/endpoint.hpp"

namespace weft {
namespace {

std::string family_of(JobId job) {
  const char* inherited = std::getenv(family_variable);
  return inherited ? inherited : std::to_string(static_cast<std::uint32_t>(job));
}

}  // namespace

Outside::Outside(Endpoint& endpoint, AddressBook& address_book)
    : names(endpoint.settings, family_of(endpoint.identity.self.job)),
      endpoint_(endpoint),
      address_book_(address_book) {}

Outside::~Outside() = default;

std::string Outside::open_port() {
  const auto port = make_ref<Port>(endpoint_);
  ports_.emplace(port->name(), port);
  return port->name();
}

void Outside::close_port(std::string_view name) { ports_.erase(find_port(name)->name()); }

Ref<Port> Outside::find_port(std::string_view name) const {
  const auto found = ports_.find(name);
  if (found == ports_.end()) fail(ErrorClass::port, "this process has no open port named '{:.300}'", name);
  return found->second;
}

CommunicatorRef Outside::bridge_over(Communicator& comm, int root, FunctionRef<Line()> open_line) {
  std::optional<Line> line;
  const auto swap = [&](const PackBuffer& packed) {
    if (!line) line = open_line();
    return line->swap(packed);
  };
  BootstrapCollective side = comm.next_bootstrap_collective();
  return bridge(side, root, swap, comm, address_book_);
}

CommunicatorRef Outside::accept(Communicator& comm, int root, FunctionRef<std::string()> port) {
  return bridge_over(comm, root, [&] {
    const Ref<Port> door = find_port(port());
    std::optional<Line> caller = door->accept([&] { return !ports_.contains(door->name()); });
    if (!caller) fail(ErrorClass::port, "another thread closed the port");
    return std::move(*caller);
  });
}

CommunicatorRef Outside::connect(Communicator& comm, int root, FunctionRef<Call()> call) {
  return bridge_over(comm, root, [&] {
    const Call wanted = call();
    return call_port(endpoint_, wanted.port, wanted.patience);
  });
}

CommunicatorRef Outside::spawn(Communicator& comm, int root, FunctionRef<std::vector<Program>()> programs) {
  return bridge_over(comm, root, [&] {
    const auto door = make_ref<Port>(endpoint_);
    SpawnedJob job(programs(), door->name(), names.family());
    try {
      std::optional<Line> child = door->accept([&] { return job.exit_status().has_value(); });
      if (!child)
        fail(ErrorClass::spawn, "'{}' could not be started, or ended before it called MPI_Init (status {})",
             job.command(), job.wait());
      spawned_jobs.adopt(std::move(job));
      return std::move(*child);
    } catch (...) {
      job.terminate();
      throw;
    }
  });
}

CommunicatorRef Outside::join(Communicator& self, int socket) {
  int type = 0;
  socklen_t length = sizeof type;
  if (::getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &length) != 0 || type != SOCK_STREAM)
    fail(ErrorClass::arg, "descriptor {} is not a stream socket", socket);
  os::Descriptor copy(::fcntl(socket, F_DUPFD_CLOEXEC, 0));
  if (!copy) fail_system("cannot copy descriptor {}", socket);
  return bridge_over(self, 0, [&] { return Line(endpoint_, std::move(copy)); });
}

void Outside::close() {
  ports_.clear();
  names.unpublish_all();
}

}  // namespace weft
