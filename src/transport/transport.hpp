// The interface of a transport, which moves bytes between processes and knows no tags or communicators.
//
// A Transport has one Link for each peer, and reports to a Sink, which is the point-to-point layer. Delivery
// on a link is reliable and in order. Nothing here blocks, and every call is made under the process lock. The
// sink is called only from poll(), may call back into any link, and does not throw.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string_view>

#include "base/error.hpp"
#include "node/wakeup.hpp"

namespace weft {

// Sent with every message. A transport does not interpret it.
struct Header {
  std::array<std::uint64_t, 3> words{};
};

enum class Sent : std::uint8_t {
  yes,
  full,    // no space, or not connected yet: Sink::on_space follows
  failed,  // Sink::on_failure has the reason, now or at the next poll
};

struct Limits {
  Size eager = 0;      // up to this size, a message is best sent without waiting for its receive
  Size message = 0;    // the most that reserve takes, and the best size for a packed fragment
  Size zero_copy = 0;  // the most that try_send_zero_copy takes; 0 if it is not offered
  Size zero_copy_alone = zero_copy;  // the best size for that when no other message is under way
  Size direct = 0;             // from this size on, `read` beats a stream of messages; 0 if it is not offered
  Size prefix = 0;             // the most of a larger message that is best sent ahead of its receive
  Size prefix_series_max = 0;  // longer messages are best sent without one, if they follow each other
  bool copies_by_cpu = false;  // `read` and `write` keep the caller's core busy

  // The most that try_send takes, apart from a fragment of a prefix, which may be as long as `prefix`.
  Size copied() const { return std::max(eager, message); }
  bool prefers_direct(Size size) const { return direct > 0 && size >= direct; }
};

// Called from poll() when a transfer has ended and its local memory is free again.
class Completion {
 public:
  // After a failure the link may still be good. The caller then moves the data in messages.
  virtual void on_transferred(bool success) = 0;

 protected:
  ~Completion() = default;
};

// What a peer needs, beside the address, to reach exposed memory. It is valid on any link of the transport
// that made it.
struct RemoteKey {
  std::array<std::uint64_t, 4> words{};
};

// The connection to one peer. Its transport owns it, and keeps it until Transport::forget or the end.
class Link : NonMovable {
 public:
  Link(ProcessId remote, const Limits& link_limits) : peer(remote), limits(link_limits) {}
  virtual ~Link() = default;

  // Copies the message, which then arrives without any further call from this process.
  virtual Sent try_send(const Header& header, Bytes payload) = 0;

  // As try_send, for a message that can share a system call with the next, which the caller sends at once.
  virtual Sent try_send_with_next(const Header& header, Bytes payload) { return try_send(header, payload); }
  // As try_send, for a message that can wait until the receiving program next calls MPI.
  virtual Sent try_send_quietly(const Header& header) { return try_send(header, {}); }

  // Space for a payload that the caller writes in place. Null means the same as Sent::full. Otherwise
  // commit() must be the next call on this transport.
  virtual std::byte* reserve(Size size) = 0;
  virtual void commit(const Header& header, Size size) = 0;

  // As try_send, but without a copy. The payload must stay unchanged until `done` is called.
  virtual Sent try_send_zero_copy(const Header&, Bytes, Completion& /*done*/) { return Sent::failed; }

  // Transfers of any size from or to memory that the peer has exposed. They are queued, never refused for
  // lack of space, and not ordered with messages. False means that nothing was started, and that the caller
  // must use messages. A write has completed when the peer can see its data.
  virtual bool read(MutableBytes /*into*/, std::uint64_t /*address*/, const RemoteKey&, Completion&) {
    return false;
  }
  virtual bool write(Bytes /*from*/, std::uint64_t /*address*/, const RemoteKey&, Completion&) {
    return false;
  }

  // Called inside Sink::on_message. True if the payload stays valid until it is passed to give_back.
  virtual bool keep_payload() { return false; }
  virtual void give_back(Bytes /*payload*/) {}

  // The peer is dead for certain. True if the link will yet deliver what has arrived, and then call
  // Sink::on_failure. Otherwise it counts as failed from now on, and ends its transfers.
  virtual bool on_peer_died() { return false; }

  const ProcessId peer;
  Limits limits;
  void* user = nullptr;  // the sink's own record of this peer
};

// try_send by way of reserve and commit. False if there is no space. A template, so that no call is virtual.
template <class FinalLink>
bool reserve_and_commit(FinalLink& link, const Header& header, Bytes payload) {
  std::byte* space = link.reserve(std::ssize(payload));
  if (!space) return false;
  std::copy(payload.begin(), payload.end(), space);
  link.commit(header, std::ssize(payload));
  return true;
}

class Sink {
 public:
  // The payload is valid until this returns.
  virtual void on_message(Link& from, const Header& header, Bytes payload) = 0;
  // Where to put the payload of a message that is still arriving; null leaves that to the transport, which
  // may ask again. The next on_message of this link is for that message, with its payload at the returned
  // address.
  virtual std::byte* receive_buffer(Link& from, const Header& header, Size size) = 0;
  // False just after the last message that anyone was waiting for. A transport should then leave further
  // messages for the next poll, since the sink would have to copy them aside.
  bool expects_more() const { return expects_more_; }
  virtual void on_space(Link& link) = 0;
  // The link has failed for good. `why` tells the user both ends, the cause and the remedy.
  virtual void on_failure(Link& link, const Error& why) = 0;

 protected:
  ~Sink() = default;

  bool expects_more_ = true;
};

// Looks up the Transport::address() of another process.
class Directory {
 public:
  virtual std::optional<std::string> address_of(ProcessId process, std::string_view transport) = 0;

 protected:
  ~Directory() = default;
};

// What this process has sent over one rail.
struct Traffic {
  std::string rail;  // an interface or a device and port; empty if there is only one way
  Size messages = 0;
  Size bytes = 0;
};

// What the wait loop polls: the transports, and the copy queues of GPUs.
class Polled : NonMovable {
 public:
  virtual ~Polled() = default;

  // True if anything happened.
  virtual bool poll(Sink& sink) = 0;

  // Adds what to wait on to `wakeup`, or returns false because work is pending. woke() follows in both cases.
  // Other threads may use the transport between the two calls.
  virtual bool prepare_to_sleep(Wakeup& wakeup) = 0;
  virtual void woke() {}
  // True while it has work whose end makes no descriptor readable. A thread that is asleep must then wake.
  virtual bool needs_polling() const { return false; }
};

class Transport : public Polled {
 public:
  virtual std::string_view name() const = 0;
  // What peers need in order to connect, as any bytes. The runtime publishes it.
  virtual std::string address() const = 0;

  // The one link to `peer`, which connects in the background; null if this transport cannot reach the peer.
  // Both ends must come to the same answer.
  virtual Link* connect(ProcessId peer) = 0;

  // Destroys the link if its peer, a process of another job, has gone. False if the link stays for now.
  virtual bool forget(Link&) { return false; }

  // Lets peers read and write `memory` until the key is withdrawn. Nothing if that cannot be done now.
  virtual std::optional<RemoteKey> expose(MutableBytes /*memory*/) { return std::nullopt; }
  virtual void withdraw(const RemoteKey&) {}

  // Called repeatedly at the end, between polls, until it returns true. All that was sent will then arrive
  // even if this process exits. A peer that has closed in the same way does not count as failed.
  virtual bool close() = 0;
  // Takes a closed transport back into use, for a session after MPI_Finalize. What peers sent meanwhile is
  // kept.
  virtual void reopen() {}

  virtual std::vector<Traffic> traffic() const = 0;
};

// Transfers that the CPU made at once, but whose Completion may only be called from poll().
class FinishedTransfers {
 public:
  bool empty() const { return finished_.empty(); }
  void add(Completion& completion) { finished_.push_back(&completion); }

  // True if there were any.
  bool report() {
    if (empty()) return false;
    // By index, because a completion may start another transfer. One that throws is not told again.
    for (std::size_t i = 0; i < finished_.size(); ++i)
      if (Completion* completion = std::exchange(finished_[i], nullptr)) completion->on_transferred(true);
    finished_.clear();
    return true;
  }

 private:
  std::vector<Completion*> finished_;
};

// The transport that carries a process's messages to itself.
std::unique_ptr<Transport> open_loopback(ProcessId self);

}  // namespace weft
