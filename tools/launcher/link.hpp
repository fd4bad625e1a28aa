// A connection between two of the launcher's processes. It never blocks.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "launcher/cipher.hpp"
#include "launcher/poller.hpp"
#include "launcher/wire.hpp"
#include "os/descriptor.hpp"

namespace weft::launcher {

using Receiver = std::function<void(const Message&)>;

// One read. Nothing if it would block; an empty string at the end of the stream or after an error.
std::optional<std::string> read_some(int descriptor);

class Link {
 public:
  Link() = default;
  // `out` may be empty if `in` goes both ways.
  explicit Link(os::Descriptor in, os::Descriptor out = {});
  // An encrypted link, for a network that others can read.
  Link(os::Descriptor socket, const Cipher& cipher) : Link(std::move(socket)) { cipher_ = cipher; }

  bool is_open() const { return static_cast<bool>(in_); }
  void close() { *this = Link(); }

  // Skips all input up to and including `banner`, since a login shell may print anything first.
  void await_banner(std::string banner) { awaited_banner_ = std::move(banner); }
  bool has_banner() const { return awaited_banner_.empty(); }
  // The bytes received that are not yet a whole message.
  const std::string& unread() const { return incoming_; }

  // Queues a message. It is written after the next poll, or by flush().
  void send(const Message& message);
  void flush();
  bool has_unsent() const { return !outgoing_.empty(); }
  // True if senders should pause.
  bool is_congested() const { return std::ssize(outgoing_) > 256 * KiB; }

  // With no `receiver`, nothing is read. At the end of the stream `is_open` turns false.
  void watch(Poller& poller, Receiver receiver);

  // Call once a second. Sends a ping, and returns the number of calls since anything was received.
  int tick();

 private:
  void read(const Receiver& receiver);
  void decrypt(std::string_view bytes);
  void skip_to_banner();
  int out() const { return out_ ? out_.get() : in_.get(); }

  os::Descriptor in_, out_;
  std::string incoming_, outgoing_;
  std::optional<Cipher> cipher_;
  std::string partial_frame_;  // received and not yet decrypted
  std::string awaited_banner_;
  bool listening_ = true;
  int silent_ticks_ = 0;
};

}  // namespace weft::launcher
