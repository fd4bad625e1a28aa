// The link to one peer, with a lane for each path to it. A spare path gets its lane when it is needed.
//
// Messages are numbered, and take one lane until it fails. Those that it leaves unconfirmed are sent again on
// another lane or over TCP, and the receiver's Sequencer drops duplicates and restores the order.
#pragma once

#include "transport/verbs/transfers.hpp"

namespace weft::verbs {

class VerbsLink final : public Link, public Hook<SharedState>, public Hook<ConnectionSlots>, LaneOwner {
 public:
  VerbsLink(SharedState& shared, ProcessId process, VerbsAddress published, std::vector<Path> paths);

  Sent try_send(const Header& header, Bytes payload) override;
  std::byte* reserve(Size size) override;
  void commit(const Header& header, Size size) override;
  bool read(MutableBytes into, std::uint64_t remote, const RemoteKey& key, Completion& done) override;
  bool write(Bytes from, std::uint64_t remote, const RemoteKey& key, Completion& done) override;

  bool on_peer_died() override;

  void on_control_message(const ControlMessage& message, Bytes payload);
  void on_control_lost(const Error& why);
  void on_tick();
  // Does the work that was waiting for space, credit or a connection. False if some still waits.
  bool advance();

  // Connects the links that wait for a slot, and closes others to make room.
  static void share_slots(SharedState& shared);

  // Gives up the queue pairs if the peer has exited. True once this link may be destroyed.
  bool let_go();

  // For close(): true once all that was sent has arrived, or never will.
  bool is_flushed();
  // Tells the peer that this process may exit, or that it has come back for a session.
  void set_closed(bool is_closed);

 private:
  // What carries the messages. `none` is a failed link.
  enum class Mode : std::uint8_t { unused, rails, tcp, none };

  void on_frame(Bytes frame) override;
  void request_advance() override;
  void resend(std::vector<FrameCopy> frames) override;
  void on_lane_failed() override;
  void send_ping() override;
  void send_control(ControlMessage message, Bytes payload = {}) override;

  void add_lane();
  bool flush_lanes();
  [[gnu::noinline]] Sent send_slow(const Header& header, Bytes payload);
  std::byte* reserve_frame(Size frame_size);
  void send_frame(Size frame_size);
  bool send_again();
  bool transfer(bool is_write, MutableBytes local, std::uint64_t remote, const RemoteKey& key,
                Completion& done);

  // In connection.cpp.
  void enter(Phase phase);
  void start();
  void connect();
  void on_connection_message(const ControlMessage& message, Bytes payload);
  bool is_busy() const;
  bool take_use();
  bool may_close() const;
  void request_close();
  void advance_closing();
  void finish_closing();

  // In failover.cpp.
  void choose_lanes();
  void try_next_lane();
  void check_for_exit();
  void report_failover(const Lane& working);
  void on_all_lanes_dead();
  void give_up();
  std::string list_faults() const;
  Error explain_failure() const;

  SharedState& shared_;
  const std::vector<Path> paths_;
  std::deque<Lane> lanes_;      // for the first of `paths_`
  std::size_t first_lane_ = 0;  // the one that messages prefer
  Transfers transfers_{shared_, lanes_};
  Mode mode_ = Mode::unused;
  Lane* message_lane_ = nullptr;
  QueuePair* fast_pair_ = nullptr;  // message_lane_'s, while nothing waits to be sent again
  PoolBuffer* reserved_ = nullptr;
  FrameCopy staged_;  // holds a frame that goes over TCP
  bool wants_space_ = false;
  Size wanted_size_ = 0;       // of the frame that found no space
  bool expects_send_ = false;  // on_space was called and no send has followed, so the link counts as busy

  Phase phase_ = Phase::closed;
  Size phase_ticks_ = 0;
  std::uint32_t epoch_ = 0, uses_seen_ = 0;
  bool is_ready_ = false, peer_is_ready_ = false;  // `close_ready` has been sent, and has been received

  Sequencer sequencer_;
  std::deque<FrameCopy> to_resend_;

  int ticks_without_rails_ = -1;  // counts while the ping before a fatal report is unanswered
  Size silent_ticks_ = 0;         // since the peer's last message over TCP
  bool peer_has_answered_ = false;
  bool sent_closing_ = false;
};

}  // namespace weft::verbs
