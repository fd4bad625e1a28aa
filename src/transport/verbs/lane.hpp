// A lane is the path from one local port to one port of a peer. It holds one queue pair at a time.
//
// The process with the lower id is the initiator. It sends a connect request, the responder replies, and the
// initiator probes the path, first with a small packet and then with full ones both ways. If only the full
// ones are lost, it starts again with half the MTU; if the small one is lost, the lane is dead. The
// initiator tries a dead lane again after a while.
#pragma once

#include "transport/verbs/queue_pair.hpp"
#include "transport/verbs/shared_state.hpp"

namespace weft::verbs {

// The link, as its lanes see it.
class LaneOwner : public QueuePair::Owner {
 public:
  LaneOwner(ProcessId process, VerbsAddress published, bool initiates)
      : id(process), address(std::move(published)), is_initiator(initiates) {}

  virtual void resend(std::vector<FrameCopy> frames) = 0;
  // A lane has failed, and the user should be told.
  virtual void on_lane_failed() = 0;
  virtual void send_ping() = 0;
  virtual void send_control(ControlMessage message, Bytes payload = {}) = 0;

  const ProcessId id;
  const VerbsAddress address;
  const bool is_initiator;           // true for this process, not for the peer
  std::optional<Error> tcp_failure;  // set once the control connection is lost
  bool has_closed = false;           // the peer sent `closing`; it may exit, or start a session
  bool has_exited = false;           // the peer closed and then exited
  bool has_slot = false;             // queue pairs may be made
  bool is_disconnecting = false;     // the queue pairs are being closed, so their faults are expected
  bool was_pair_refused = false;     // a lane got no queue pair, and closing other links may help

  bool is_reachable() const { return !tcp_failure && !has_exited; }

 protected:
  ~LaneOwner() = default;
};

// "rank 3 on node1"
std::string name_process(ProcessId process, const VerbsAddress& address);

// Twice the time in which the adapter should have given up by itself.
int stall_timeout_ticks(const Settings& settings);

class Lane : NonMovable {
 public:
  Lane(SharedState& shared, LaneOwner& owner, std::uint32_t index, const Path& path);

  // Null unless the lane can carry data.
  QueuePair* open_pair() const { return state_ == State::open ? pair_ : nullptr; }
  // True from when the lane is given up until it is open again.
  bool has_failed() const { return has_failed_; }
  // Whether a transfer may wait for this lane.
  bool may_carry() const {
    return is_in_use || (!has_failed_ && !path.is_spare && (open_pair() || !owner_.has_closed));
  }
  Size bytes_in_flight() const { return pair_ ? pair_->bytes_in_flight() : 0; }
  bool has_unconfirmed_messages() const { return pair_ && pair_->has_unconfirmed_messages(); }
  // "mlx5_0:1", or both ports where their names differ.
  std::string name() const;
  // Why the lane last failed.
  const std::optional<Fault>& fault() const { return fault_; }

  // For the initiator. start() connects a closed lane. retry() is called each tick, and connects a dead one.
  void start();
  void retry();
  // Drops the queue pair, and forgets that the lane has failed.
  void close();
  // Gives the lane up without a word to the peer.
  void mark_dead();
  // False if there is no space now.
  bool start_piece(const Piece& piece, Completion& done);
  void on_control_message(const ControlMessage& message, Bytes payload);
  // Handles the queue pair's faults and completions. False if a probe or credit frame found no space.
  bool advance();
  void on_tick();
  void on_pong();

  // Requests a probe of the path. take_verified() is then true, once, when the probe has passed.
  void verify();
  bool take_verified() { return std::exchange(is_verified_, false); }
  // True, once, after a failure that this process saw first.
  bool take_unreported_fault() { return std::exchange(has_unreported_fault_, false); }

  Rail& rail;
  const Path path;
  bool is_in_use = false;  // the link sends on it; only while it is open
  LaneSpeed speed;

 private:
  enum class State : std::uint8_t {
    closed,
    waiting,  // for the peer's next control message
    small_probe,
    full_probe,
    open,
    dead,
  };

  const PortAddress& remote() const { return owner_.address.ports[path.remote_port]; }
  std::uint32_t widest_mtu() const;
  void send_control(ControlMessage::Kind kind, Bytes payload = {}, bool has_worked = false);
  void send_fault(ControlMessage::Kind kind, bool has_worked);

  os::Nanoseconds now() const { return shared_.context.scheduler().now(); }
  const Fault* find_known_fault() const;
  bool give_up_for_known_fault();
  void note_dead_path();

  void request_connection();
  void answer_request(const QueuePairInfo& peer_info);
  bool try_step(FunctionRef<void()> step, Fault::Cause cause);
  bool make_pair();
  bool connect(const QueuePairInfo& peer_info);
  void on_peer_info(const ControlMessage& message, Bytes payload);
  bool post_probe();
  void on_probe_passed();
  void open();
  void report_mtu();

  void on_own_fault(Fault fault);
  void keep_fault(Fault fault, bool is_more_specific);
  void record_fault(Fault fault);
  void recover(bool has_worked);
  void drop_pair();
  void give_up();

  SharedState& shared_;
  LaneOwner& owner_;
  const std::uint32_t index_;
  State state_ = State::closed;
  QueuePair* pair_ = nullptr;
  std::uint32_t attempt_ = 0;
  std::optional<QueuePairInfo> request_;  // the initiator's, until the link has a slot
  std::uint32_t mtu_;
  std::uint32_t lost_mtu_ = 0;  // the last MTU that the path did not carry

  bool wants_probe_ = false;
  std::uint64_t probe_end_ = 0;  // the probe has passed once confirmed() gets here; 0 without a probe
  bool is_verified_ = false;

  std::optional<Fault> fault_;
  bool fault_is_old_ = false;  // the lane has been open since `fault_`
  bool has_unreported_fault_ = false;
  int failed_attempts_ = 0;
  bool has_failed_ = false;
  int retry_pause_ = 0, ticks_to_retry_ = 0;

  std::uint64_t confirmed_at_tick_ = 0;
  int stalled_ticks_ = 0;
  int give_up_at_tick_ = 0;
};

}  // namespace weft::verbs
