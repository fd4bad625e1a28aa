// How a relay that a scheduler started gets its link: it connects to the front end over TCP.
//
// Schedulers do not encrypt what they carry, so only public keys go through them: the front end's on the
// relay's command line, and each relay's on its standard output. The relay then connects and sends its public
// key, the front end sends an encrypted random challenge, and the relay sends the challenge back encrypted.
// That proves to each end that the other owns the key which the scheduler delivered. The link stays
// encrypted.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "bootstrap/key_pair.hpp"
#include "launcher/link.hpp"
#include "launcher/poller.hpp"
#include "os/socket.hpp"

namespace weft::launcher {

// The front end's side.
class RelayListener : NonMovable {
 public:
  // Expects one relay from each of `hosts`. `relay_output` is the pipe on which they print their keys.
  RelayListener(const Settings& settings, const std::vector<std::string>& hosts, os::Descriptor relay_output);

  // The arguments of `connect_to_front_end`: the port, the public key and the IP addresses.
  std::vector<std::string> address() const;
  void watch(Poller& poller);

  const std::set<std::string>& missing() const { return missing_; }
  std::map<std::string, Link>& connected() { return connected_; }

 private:
  struct Connection {
    os::Descriptor socket;
    std::string received;
    std::optional<Cipher> cipher;  // set when the challenge has been sent
    std::string challenge;
    bool is_proved = false;
  };

  void read_keys();
  void continue_handshake(Connection& connection);
  void adopt_if_known(Connection& connection);

  os::Listener listener_;
  KeyPair keys_;
  os::Descriptor relay_output_;
  std::string unread_output_;
  std::map<std::string, std::string> host_of_key_;  // by the key in hexadecimal
  std::set<std::string> missing_;
  std::map<std::string, Link> connected_;
  std::list<Connection> connections_;
};

// The relay's side. Tries all addresses at once, and keeps the first on which the front end answers.
// `host` is the scheduler's name for this node.
struct FrontEndConnection {
  os::Descriptor socket;
  Cipher cipher;
};
FrontEndConnection connect_to_front_end(std::span<const std::string> address, std::string_view host);

}  // namespace weft::launcher
