// The process's side of the connection to one peer.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "transport/tcp/burst.hpp"
#include "transport/tcp/frame_reader.hpp"
#include "transport/tcp/station.hpp"

namespace weft::tcp {

class TcpLink final : public Link, public Hook<>, FrameReader::Receiver {
 public:
  TcpLink(Station& station, ProcessId remote);

  Sent try_send(const Header& header, Bytes payload) override;
  std::byte* reserve(Size size) override;
  void commit(const Header& header, Size size) override;
  Sent try_send_zero_copy(const Header& header, Bytes payload, Completion& done) override;

  // Where to call at the first send, unless the peer calls first.
  void learn(Contact contact);
  void on_news(const Courier::News& news);

  // Writes what waits. True if there is something for `report` to tell.
  bool flush();
  void report(Sink& sink);
  bool has_unsent() const { return has_unsent_; }

  enum class Received : std::uint8_t { nothing, something, end };
  Received receive(Sink& sink);

  // Says goodbye. True once the peer's host has all that was sent.
  bool close();

  // True once the peer has exited after a goodbye.
  bool has_peer_exited() const { return state_ == State::departed; }
  // Negative unless connected.
  int socket() const { return state_ == State::connected ? socket_ : -1; }
  const Traffic& traffic() const { return traffic_; }

 private:
  enum class State : std::uint8_t { unused, calling, connected, departed, failed };

  std::byte* place_for(const Frame& frame) override;
  void on_frame(const Frame& frame, Bytes payload) override;

  bool is_usable();
  void call();
  Sent account(Outbox::Put put, Bytes payload);
  void send_control(Frame::Kind kind);
  void make_busy();
  void end_of_stream(int error);
  void break_with(ErrorClass error_class, std::string why);

  Station& station_;
  Outbox& outbox_;
  Sink* sink_ = nullptr;  // during receive
  int socket_ = -1;
  State state_ = State::unused;
  bool has_unsent_ = false;
  bool wants_room_ = false;
  bool has_room_ = true;
  bool said_goodbye_ = false;
  bool heard_goodbye_ = false;
  Burst burst_;
  FrameReader reader_;
  std::vector<Completion*> returned_, lost_;  // loans, not yet reported
  std::optional<Error> failure_;              // not yet reported
  std::optional<Contact> contact_;
  Introduction remote_;
  os::Endpoint remote_end_;
  Traffic traffic_;
};

}  // namespace weft::tcp
