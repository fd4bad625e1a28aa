// The link to one peer over TCP, as the program's threads use it. It connects at the first send.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "transport/tcp/burst.hpp"
#include "transport/tcp/frame.hpp"
#include "transport/tcp/low_water_mark.hpp"
#include "transport/tcp/shared_state.hpp"

namespace weft::tcp {

class TcpLink final : public Link, public Hook<>, FrameReader::Receiver {
 public:
  TcpLink(SharedState& shared, ProcessId remote);

  Sent try_send(const Header& header, Bytes payload) override;
  Sent try_send_with_next(const Header& header, Bytes payload) override;
  std::byte* reserve(Size size) override;
  void commit(const Header& header, Size size) override;
  Sent try_send_zero_copy(const Header& header, Bytes payload, Completion& done) override;
  bool on_peer_died() override;

  // Sets the address to connect to at the first send, unless the peer connects first.
  void set_address(TcpAddress address);
  void on_connect_result(const ConnectionThread::ConnectResult& result);

  // Writes what is queued. True if report() has something to tell the sink.
  bool flush();
  void report(Sink& sink);
  bool has_unsent() const { return has_unsent_; }

  enum class Received : std::uint8_t { nothing, something, end };
  Received receive(Sink& sink);
  void set_watched(bool is_watched) { low_water_.set_watched(socket_, is_watched); }

  // Sends the closing frame. True once the peer's host has acknowledged all that was sent.
  bool close();

  // True once the stream has ended after the peer's closing frame.
  bool has_peer_exited() const { return state_ == State::peer_exited; }
  bool has_ended() const { return has_peer_exited() || state_ == State::failed; }
  // Negative unless connected.
  int socket() const { return state_ == State::connected ? socket_ : -1; }
  const Traffic& traffic() const { return traffic_; }

 private:
  enum class State : std::uint8_t { unused, connecting, connected, peer_exited, failed };

  std::byte* receive_buffer(const Frame& frame) override;
  void on_frame(const Frame& frame, Bytes payload) override;

  bool is_usable();
  bool awaits_connection();
  void start_connecting();
  Sent account(SendQueue::Put put, Bytes payload);
  void send_control(Frame::Kind kind);
  void make_busy();
  void end_of_stream(int error);
  void fail_link(ErrorClass error_class, std::string why);

  SharedState& shared_;
  SendQueue& queue_;
  Sink* sink_ = nullptr;  // during receive
  int socket_ = -1;
  State state_ = State::unused;
  bool has_unsent_ = false;
  bool wants_space_ = false;
  bool has_space_ = true;
  bool sent_closing_ = false;
  bool reads_little_ = false;
  bool peer_is_closing_ = false;
  bool is_peer_dead_ = false;
  Burst burst_;
  LowWaterMark low_water_;
  FrameReader reader_;
  std::vector<Completion*> completed_, failed_;  // zero-copy sends, not yet reported
  std::optional<Error> failure_;                 // not yet reported
  std::optional<TcpAddress> address_;
  ProcessName remote_;
  os::SocketAddress remote_end_;
  Traffic traffic_;
};

}  // namespace weft::tcp
