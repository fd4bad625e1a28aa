// A Service whose messages are PackBuffers of any length, and are handled between polls.
#pragma once

#include <map>

#include "comm/pack_buffer.hpp"
#include "p2p/endpoint.hpp"

namespace weft {

class PackedService : Service, public Task {
 protected:
  PackedService(Endpoint& endpoint, MessageKind kind) : endpoint_(endpoint), kind_(kind) {
    endpoint.messenger.set_service(kind, this);
  }
  ~PackedService() {
    endpoint_.messenger.set_service(kind_, nullptr);
    if (is_linked()) unlink();
  }

  virtual void on_packed(Peer& from, PackBuffer& message) = 0;

  void send(Peer& to, const PackBuffer& message) {
    std::string_view rest = message.bytes();
    do {
      const std::string_view piece = rest.substr(0, to.link.limits.message);
      rest.remove_prefix(piece.size());
      endpoint_.peers.send(to, control(kind_, {}, std::ssize(rest)),
                           bytes_at(piece.data(), std::ssize(piece)));
    } while (!rest.empty());
  }

  void run() override {
    for (auto& [from, message] : std::exchange(arrived_, {})) on_packed(*from, message);
  }

  Endpoint& endpoint_;

 private:
  void on_message(Peer& from, const Header& header, Bytes payload) override {
    partial_[from.id()].append(reinterpret_cast<const char*>(payload.data()), payload.size());
    if (std::bit_cast<ControlHeader>(header).amount > 0) return;
    arrived_.emplace_back(&from, std::move(partial_.extract(from.id()).mapped()));
    endpoint_.progress.schedule(*this);
  }

  const MessageKind kind_;
  std::map<ProcessId, std::string> partial_;
  std::vector<std::pair<Peer*, PackBuffer>> arrived_;
};

}  // namespace weft
