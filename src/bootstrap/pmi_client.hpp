// The client of a PMI-1 connection: requests and replies, and the job's key-value store.
#pragma once

#include "bootstrap/pmi_wire.hpp"
#include "os/descriptor.hpp"

namespace weft::pmi {

class Client {
 public:
  explicit Client(os::Descriptor socket) : socket_(std::move(socket)) {}

  // Sends one line. False if the launcher has gone.
  bool send(const std::string& line);
  // Waits for the next line, and throws unless its command is `reply`.
  Line receive(std::string_view reply);
  Line call(const std::string& request, std::string_view reply);
  // Discards the empty lines with which Weft's agent wakes a rank, and returns the socket. Exits if the agent
  // has gone, because the other ranks will then take this one for dead.
  int drain();
  // The descriptor that came with a reply.
  os::Descriptor take_enclosed() { return std::move(enclosed_); }

  // Sets the name of the job's store and the longest value that the server takes.
  void use_key_value_store(std::string_view name, int longest_value);
  // A value that the launcher itself has stored, such as PMI_process_mapping.
  std::optional<std::string> get(std::string_view key);

  // These take values of any bytes and length. Each rank has its own keys.
  void publish(int rank, std::string_view key, std::string_view value);
  void fence() { call("cmd=barrier_in", "barrier_out"); }
  std::optional<std::string> look_up(int rank, std::string_view key);

  // Asks Weft's agent to end the job, and waits for its permission to exit, so that peers do not report this
  // process as lost. False if the agent has gone. Safe in any thread or signal handler: it neither allocates
  // nor consumes input.
  bool abort_and_wait(int exit_status, std::string_view report);

  void finalize() { call("cmd=finalize", "finalize_ack"); }

 private:
  os::Descriptor socket_;
  LineReader reader_;
  os::Descriptor enclosed_;
  std::string store_name_;
  std::size_t piece_size_ = 0;
};

}  // namespace weft::pmi
