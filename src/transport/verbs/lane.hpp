// A lane is the path from one local port to one port of a peer. It holds one queue pair at a time.
//
// The process with the lower id is the initiator. It sends a connect request, the responder replies, and the
// initiator probes the path, first with a small packet and then with full ones both ways. If only the full
// ones are lost, it starts again with half the MTU; if the small one is lost, the lane is dead.
#pragma once

#include <optional>
#include <string>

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

  const ProcessId id;
  const VerbsAddress address;
  const bool is_initiator;           // true for this process, not for the peer
  std::optional<Error> tcp_failure;  // set once the control connection is lost
  bool has_closed = false;           // the peer sent `closing`; it may exit, or start a session
  bool has_exited = false;           // the peer closed and then exited

  bool is_reachable() const { return !tcp_failure && !has_exited; }

 protected:
  ~LaneOwner() = default;
};

// "rank 3 on node1"
std::string name_process(ProcessId process, const VerbsAddress& address);

class Lane : NonMovable {
 public:
  Lane(SharedState& shared, LaneOwner& owner, std::uint32_t index, const Path& path);

  // Null unless the lane can carry data.
  QueuePair* open_pair() const { return state_ == State::open ? pair_ : nullptr; }
  bool is_dead() const { return state_ == State::dead; }
  bool has_unconfirmed_messages() const { return pair_ && pair_->has_unconfirmed_messages(); }
  // "mlx5_0:1", or both ports where their names differ.
  std::string name() const;
  // Why the lane last failed.
  const std::optional<Fault>& fault() const { return fault_; }

  // For the initiator: makes a new queue pair and sends the connect request.
  void request_connection();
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

 private:
  enum class State : std::uint8_t {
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
  State state_ = State::waiting;
  QueuePair* pair_ = nullptr;
  std::uint32_t attempt_ = 0;
  std::uint32_t mtu_;
  std::uint32_t lost_mtu_ = 0;  // the last MTU that the path did not carry

  bool wants_probe_ = false;
  std::uint64_t probe_end_ = 0;  // the probe has passed once confirmed() gets here; 0 without a probe
  bool is_verified_ = false;

  std::optional<Fault> fault_;
  bool fault_is_old_ = false;  // the lane has been open since `fault_`
  bool has_unreported_fault_ = false;
  int failed_attempts_ = 0;

  std::uint64_t confirmed_at_tick_ = 0;
  int stalled_ticks_ = 0;
  int give_up_at_tick_ = 0;
};

}  // namespace weft::verbs
