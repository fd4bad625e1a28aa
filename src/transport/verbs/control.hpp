// The control connections: a private TCP transport beside the RDMA ports. They set up queue pairs, show
// whether a peer is alive, carry messages when no rail is left, and gather notices at rank 0.
#pragma once

#include <deque>
#include <set>
#include <unordered_map>

#include "transport/context.hpp"
#include "transport/verbs/ports.hpp"

namespace weft::verbs {

inline constexpr std::string_view transport_name = "verbs";

// Sent as the Header of a TCP message.
struct ControlMessage {
  enum class Kind : std::uint64_t {
    hello,            // asks the initiator to connect
    connect_request,  // QueuePairInfo, from the initiator
    connect_reply,    // QueuePairInfo, from the responder, which is now ready to receive
    path_ok,          // the initiator's probes have passed
    broken,           // a Fault, from the responder: the queue pair must be replaced
    given_up,         // a Fault: the lane is given up
    close_request,    // the link's queue pairs are to be closed
    close_ready,      // all that the sender has posted on them is confirmed
    frame,
    ping,
    pong,
    closing,   // the sender may exit
    reopened,  // withdraws `closing`
    notice,
  };

  Kind kind = Kind::hello;
  std::uint32_t lane = 0;
  std::uint32_t attempt = 0;     // which queue pair of that lane
  std::uint32_t has_worked = 0;  // with `broken`: the queue pair had carried data
  std::uint32_t epoch = 0;       // how often the link's queue pairs have been closed
};

inline std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class Control final : TransportContext, Sink, NonMovable {
 public:
  class Handler {
   public:
    virtual void on_control_message(ProcessId from, const ControlMessage& message, Bytes payload) = 0;
    virtual void on_control_lost(ProcessId peer, const Error& why) = 0;

   protected:
    ~Handler() = default;
  };

  Control(TransportContext& context, Handler& handler, const std::vector<RdmaPort>& ports);

  std::string address() const { return tcp_->address(); }

  // Never refuses: what TCP does not take now is queued, in order.
  void send(ProcessId to, const ControlMessage& message, Bytes payload = {});
  bool has_backlog(ProcessId to) { return !channel_to(to).backlog.empty(); }

  void on_peer_died(ProcessId peer) {
    if (const auto found = channels_.find(peer.key()); found != channels_.end() && found->second.link)
      found->second.link->on_peer_died();
  }

  // Has `text` printed, unless some rank of the job has already done so for this topic.
  void print_once(const std::string& topic, const std::string& text);

  bool poll();
  // True once after each send(): a reply is likely, so the caller should poll often.
  bool take_activity() { return std::exchange(is_active_, false); }
  bool prepare_to_sleep(Wakeup& wakeup) { return tcp_->prepare_to_sleep(wakeup) && unreachable_.empty(); }
  void woke() { tcp_->woke(); }
  bool close();
  void reopen();
  // True once `peer` has closed and then exited.
  bool has_exited(ProcessId peer) const;
  // As Transport::forget, for a peer that has exited.
  bool forget(ProcessId peer) {
    return tcp_->forget(*channels_.at(peer.key()).link) && channels_.erase(peer.key()) > 0;
  }

 private:
  struct Queued {
    Header header;
    std::vector<std::byte> payload;
  };
  struct Channel {
    Link* link = nullptr;  // null once lost
    std::deque<Queued> backlog;
  };

  Channel& channel_to(ProcessId peer);

  const Settings& settings() const override { return settings_; }
  const Identity& identity() const override { return context_.identity(); }
  os::Scheduler& scheduler() override { return context_.scheduler(); }
  std::optional<std::string> secret_of(JobId job) override { return context_.secret_of(job); }
  void abort_job(std::string_view part) override { context_.abort_job(part); }
  std::optional<std::string> address_of(ProcessId process, std::string_view transport) override;

  void on_message(Link& from, const Header& header, Bytes payload) override;
  std::byte* receive_buffer(Link&, const Header&, Size) override { return nullptr; }
  void on_space(Link& link) override;
  void on_failure(Link& link, const Error& why) override;

  TransportContext& context_;
  Handler& handler_;
  const Settings settings_;
  bool is_active_ = false;
  bool is_closing_ = false;
  std::unordered_map<std::uint64_t, Channel> channels_;
  std::vector<ProcessId> unreachable_;
  std::set<std::string> printed_topics_;
  std::unique_ptr<Transport> tcp_;
};

}  // namespace weft::verbs
