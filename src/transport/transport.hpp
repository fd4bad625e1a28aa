// What moves bytes between processes. A transport knows no tags and no communicators.
//
// Delivery on a link is reliable and in order. Nothing here blocks, and every call is made under the
// process lock. The sink is called only from poll(), and may call back into any link.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/types.hpp"
#include "node/wakeup.hpp"
#include "os/scheduler.hpp"

namespace weft {

// Travels with every message and means nothing to a transport.
struct Header {
  std::array<std::uint64_t, 3> words{};
};

enum class Sent : std::uint8_t {
  yes,
  full,    // no room, or not connected yet: Sink::on_room follows
  failed,  // Sink::on_failure has the reason, now or at the next poll
};

struct Limits {
  Size eager = 0;      // up to here, a message is best sent at once and unasked
  Size message = 0;    // the most that reserve takes, and the best size for a piece that is worked on whole
  Size zero_copy = 0;  // the most that try_send_zero_copy takes; 0 if it is not offered
  Size direct = 0;     // from here on, `read` beats a stream of messages; 0 if it is not offered
  bool copies_by_cpu = false;  // so it matters which end calls `read` or `write`
  bool has_core_each = false;  // so a transfer by CPU is fastest if each end does half

  // The most that try_send takes.
  Size copied() const { return std::max(eager, message); }
  bool prefers_direct(Size size) const { return direct > 0 && size >= direct; }
};

// Told from poll() that a transfer has ended and that its local memory is free again.
class Completion {
 public:
  // Without success the link may still be good; the caller then moves the data in messages.
  virtual void on_transferred(bool success) = 0;

 protected:
  ~Completion() = default;
};

// What a peer needs, beside the address, to reach exposed memory. Any link of the transport that made
// it understands it.
struct RemoteKey {
  std::array<std::uint64_t, 4> words{};
};

// The connection to one peer. Its transport owns it and keeps it to the end.
class Link : Pinned {
 public:
  Link(ProcessId remote, const Limits& offered) : peer(remote), limits(offered) {}
  virtual ~Link() = default;

  // Copies the message; it then arrives without any further call from this process.
  virtual Sent try_send(const Header& header, Bytes payload) = 0;

  // Room for a payload that is written in place. Null means what `full` does. Otherwise commit() must
  // be the next call on this transport.
  virtual std::byte* reserve(Size size) = 0;
  virtual void commit(const Header& header, Size size) = 0;

  // As try_send, but borrows the payload until `done` is told.
  virtual Sent try_send_zero_copy(const Header&, Bytes, Completion& /*done*/) { return Sent::failed; }

  // Transfers of any size to or from memory that the peer has exposed. They are queued, never refused
  // for lack of room, and not ordered with messages. False means that none was started and that
  // messages must do. A write has completed when the peer can see it.
  virtual bool read(MutableBytes /*into*/, std::uint64_t /*address*/, const RemoteKey&, Completion&) {
    return false;
  }
  virtual bool write(Bytes /*from*/, std::uint64_t /*address*/, const RemoteKey&, Completion&) {
    return false;
  }

  // Where Limits::has_core_each: true if `read` beats a stream while this core also has its own to send.
  virtual bool reads_best_while_sending(Size /*size*/) { return false; }

  // Inside Sink::on_message: true if the payload now stays where it is, until it is given back.
  virtual bool keep_payload() { return false; }
  virtual void give_back(Bytes /*payload*/) {}

  const ProcessId peer;
  Limits limits;
  void* user = nullptr;  // the sink's own record of this peer
};

class Sink {
 public:
  // The payload is valid until this returns.
  virtual void on_message(Link& from, const Header& header, Bytes payload) = 0;
  // Where the `size` bytes of a message that is still arriving should go, or null for anywhere. Its
  // on_message is the next on this link, with the payload in that place.
  virtual std::byte* receive_buffer(Link& from, const Header& header, Size size) = 0;
  // True if the place that it has just given is not worth keeping in a cache.
  bool lands_cold() const { return lands_cold_; }
  // False just after the last message that anyone was waiting for. Those behind it are then better left
  // where they are until the next poll, since the sink would have to copy them aside.
  bool expects_more() const { return expects_more_; }
  virtual void on_room(Link& link) = 0;
  // The link is gone for good. `why` is the whole story for the user: both ends, cause and remedy.
  virtual void on_failure(Link& link, const Error& why) = 0;

 protected:
  ~Sink() = default;

  bool expects_more_ = true;
  bool lands_cold_ = false;
};

// Where a transport finds what another process's Transport::address() gave.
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

class Transport : Pinned {
 public:
  virtual ~Transport() = default;

  virtual std::string_view name() const = 0;
  // Any bytes; the runtime publishes them.
  virtual std::string address() const = 0;

  // The one link to `peer`, which connects in the background; null if this transport has no way there.
  // Both ends must come to the same answer.
  virtual Link* connect(ProcessId peer) = 0;

  // True if anything happened.
  virtual bool poll(Sink& sink) = 0;

  // Adds what to wait on, or returns false because work is pending. woke() follows in both cases. Other
  // threads may use the transport between the two.
  virtual bool prepare_to_sleep(Wakeup& wakeup) = 0;
  virtual void woke() {}

  // Lets peers read and write `memory` until the key is withdrawn. Nothing if that cannot be done now.
  virtual std::optional<RemoteKey> expose(MutableBytes /*memory*/) { return std::nullopt; }
  virtual void withdraw(const RemoteKey&) {}
  // True if peers reach `memory` so cheaply that Limits::direct does not apply.
  virtual bool is_shared(Bytes /*memory*/) const { return false; }

  // Called again and again at the end, between polls, until it returns true: all that was sent will
  // arrive even if this process now exits. A peer that has closed likewise is no failure.
  virtual bool close() = 0;
  // Takes a closed transport back into use, for a session after MPI_Finalize. What peers sent meanwhile is
  // kept.
  virtual void reopen() {}

  virtual std::vector<Traffic> traffic() const = 0;
};

}  // namespace weft
