// One rail's way to one peer. It holds one queue pair at a time, and replaces it when it breaks.
//
// Of the two processes, the one with the lower id leads. It offers a queue pair, the other answers with
// its own, and the leader proves the path, first with a small packet and then with full ones both ways.
// If only the full ones are lost it starts again with half the MTU; if the small one is, the lane is dead.
#pragma once

#include <optional>
#include <string>

#include "transport/verbs/fabric.hpp"
#include "transport/verbs/queue_pair.hpp"

namespace weft::verbs {

// The far end of a link, as its lanes see it.
class Partner : public QueuePair::Owner {
 public:
  Partner(ProcessId process, Address published, bool is_led)
      : id(process), address(std::move(published)), leads(is_led) {}

  virtual void resend(std::vector<FrameCopy> frames) = 0;
  // A lane has failed in a way that the user should hear of.
  virtual void on_lane_failed() = 0;
  virtual void ask_if_alive() = 0;

  const ProcessId id;
  const Address address;
  const bool leads;                  // this process does
  std::optional<Error> tcp_failure;  // no signal reaches the peer any more
  bool has_closed = false;           // the peer has said goodbye; it may exit, or come back for a session
  bool has_exited = false;           // after its goodbye

  bool takes_signals() const { return !tcp_failure && !has_exited; }

 protected:
  ~Partner() = default;
};

// "rank 3 on node1"
std::string name_process(ProcessId process, const Address& address);

class Lane : Pinned {
 public:
  Lane(Fabric& fabric, Partner& partner, std::uint32_t index, const Path& path);

  // Null unless the lane can carry data.
  QueuePair* open_pair() const { return state_ == State::open ? pair_ : nullptr; }
  bool is_dead() const { return state_ == State::dead; }
  bool has_unconfirmed_messages() const { return pair_ && pair_->has_unconfirmed_messages(); }
  // "mlx5_0:1", or both ports where their names differ.
  std::string name() const;
  // Why it last failed.
  const std::optional<Fault>& fault() const { return fault_; }

  // For the leader.
  void offer();
  void on_signal(const Signal& signal, Bytes payload);
  // Acts on what has happened to the queue pair. False if that needs room that is not there.
  bool advance();
  void on_tick();
  void on_peer_alive();

  // Has the path tried. take_proof() is then true, once, when it has worked.
  void verify();
  bool take_proof() { return std::exchange(is_proven_, false); }
  // True, once, after a failure that this process saw first.
  bool take_news() { return std::exchange(has_news_, false); }

  Rail& rail;
  const Path path;

 private:
  enum class State : std::uint8_t {
    waiting,  // for the other end's next signal
    small_probe,
    full_probe,
    open,
    dead,
  };

  const PortAddress& remote() const { return partner_.address.ports[path.remote_port]; }
  std::uint32_t widest_mtu() const;
  void signal(Signal::Kind kind, Bytes payload = {}, bool has_worked = false);
  void signal_fault(Signal::Kind kind, bool has_worked);

  bool attempt(FunctionRef<void()> step, Fault::Cause cause);
  bool make_pair();
  bool connect(const Terms& theirs);
  void on_terms(const Signal& signal, Bytes payload);
  bool post_probe();
  void on_probe_passed();
  void open();
  void announce_mtu();

  void on_own_fault(Fault fault);
  void note(Fault fault);
  void recover(bool has_worked);
  void drop_pair();
  void retire();

  Fabric& fabric_;
  Partner& partner_;
  const std::uint32_t index_;
  State state_ = State::waiting;
  QueuePair* pair_ = nullptr;
  std::uint32_t attempt_ = 0;
  std::uint32_t mtu_;
  std::uint32_t lost_mtu_ = 0;  // the last that the path did not carry

  bool wants_probe_ = false;
  std::uint64_t probe_end_ = 0;  // the probe has passed once this much is confirmed; 0 if there is none
  bool is_proven_ = false;

  std::optional<Fault> fault_;
  bool fault_is_old_ = false;
  bool has_news_ = false;
  int fruitless_attempts_ = 0;

  std::uint64_t confirmed_at_tick_ = 0;
  int stalled_ticks_ = 0;
  int give_up_at_tick_ = 0;
};

}  // namespace weft::verbs
