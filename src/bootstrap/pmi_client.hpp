// The process's end of a PMI-1 connection: requests, and the job's table of published values.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "bootstrap/pmi_wire.hpp"
#include "os/descriptor.hpp"

namespace weft::pmi {

class Client {
 public:
  explicit Client(os::Descriptor socket) : socket_(std::move(socket)) {}

  // False if the launcher has gone.
  bool tell(const std::string& line);
  // The next line, which must have the command `reply`.
  Line await(std::string_view reply);
  Line ask(const std::string& request, std::string_view reply);
  // The descriptor that came with a reply.
  os::Descriptor take_enclosed() { return std::move(enclosed_); }

  // Names the job's table and the longest value that it takes.
  void use_table(std::string_view name, int longest_value);
  // A value as the launcher holds it.
  std::optional<std::string> get(std::string_view key);

  // Values of any bytes and length, under keys of their rank's own.
  void publish(int rank, std::string_view key, std::string_view value);
  void fence() { ask("cmd=barrier_in", "barrier_out"); }
  std::optional<std::string> look_up(int rank, std::string_view key);

  // Asks Weft's agent to end the job, and waits until it may exit: were this process to exit first, peers
  // would report it as lost. False if the agent has gone. Allocates nothing and consumes no reply, so any
  // thread or signal handler may call it.
  bool abort_and_wait(int exit_status, std::string_view report);

  void finalize() { ask("cmd=finalize", "finalize_ack"); }

 private:
  os::Descriptor socket_;
  LineReader reader_;
  os::Descriptor enclosed_;
  std::string table_;
  std::size_t piece_size_ = 0;
};

}  // namespace weft::pmi
