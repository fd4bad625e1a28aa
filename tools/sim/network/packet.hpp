// The packets of a simulated fabric, and a queue that orders them by time.
//
// Both model hardware. They use malloc, so that they do not count as a rank's library memory, which is
// measured at `new`.
#pragma once

#include <cstdlib>
#include <memory>
#include <new>
#include <queue>
#include <tuple>
#include <vector>

#include "transport/transport.hpp"

namespace weft::sim {

class SimTransport;
class SimLink;

inline void* allocate_uncounted(std::size_t bytes) {
  void* memory = std::malloc(bytes);
  if (!memory) throw std::bad_alloc();
  return memory;
}

// Its payload follows it in memory.
struct alignas(16) Packet {
  enum class Kind : std::uint8_t {
    message,
    read,  // a read or write ends in the inbox of the rank that started it
    write,
    space,   // a link that was full may take more
    buffer,  // a send buffer is free again
    loss,    // rank `from` is dead
  };

  struct Free {
    void operator()(Packet* packet) const { std::free(packet); }
  };
  using Pointer = std::unique_ptr<Packet, Free>;

  static Pointer make(Kind kind, int from, int to, Size payload_size = 0) {
    return Pointer(new (allocate_uncounted(sizeof(Packet) + payload_size)) Packet{kind, false, from, to});
  }

  std::byte* payload() { return reinterpret_cast<std::byte*>(this + 1); }
  const std::byte* payload() const { return reinterpret_cast<const std::byte*>(this + 1); }
  int recipient() const { return kind == Kind::write ? from : to; }

  Kind kind;
  bool has_left;
  int from, to;  // in the direction of the data
  Size size = 0;
  SimLink* link = nullptr;  // the one that it was started on
  Size number = 0;          // of a message on its link
  Header header;
};

class PacketQueue {
 public:
  static constexpr os::Nanoseconds never = INT64_MAX;

  os::Nanoseconds next_time() const { return entries_.empty() ? never : entries_.top().time; }
  // Packets with equal times keep their order.
  void push(os::Nanoseconds time, Packet::Pointer packet) {
    entries_.push({time, ++pushed_, packet.release()});
  }
  Packet::Pointer pop() {
    Packet::Pointer packet(entries_.top().packet);
    entries_.pop();
    return packet;
  }

  PacketQueue() = default;
  PacketQueue(const PacketQueue&) = delete;
  ~PacketQueue() {
    while (!entries_.empty()) pop();
  }

 private:
  struct Entry {
    os::Nanoseconds time;
    Size sequence;
    Packet* packet;

    bool operator<(const Entry& other) const {
      return std::tie(other.time, other.sequence) < std::tie(time, sequence);
    }
  };

  template <class T>
  struct Uncounted {
    using value_type = T;
    static T* allocate(std::size_t count) { return static_cast<T*>(allocate_uncounted(count * sizeof(T))); }
    static void deallocate(T* memory, std::size_t) { std::free(memory); }
    bool operator==(const Uncounted&) const = default;
  };

  std::priority_queue<Entry, std::vector<Entry, Uncounted<Entry>>> entries_;
  Size pushed_ = 0;
};

}  // namespace weft::sim
