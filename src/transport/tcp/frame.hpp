// The wire format after the handshake: a sequence of frames, each followed by its payload.
#pragma once

#include "transport/transport.hpp"

namespace weft::tcp {

// The kernel cuts a write into pieces of just under 64 KiB, and each costs about the same. So `message` stays
// below two of them. A message that is alone is not spliced: that would free the sender's core, but costs the
// receiver more, and the program when it next writes the buffer. In a series, splicing pays from about 3 MiB.
inline constexpr Limits link_limits{.eager = 64 * KiB,
                                    .message = 126 * KiB,
                                    .zero_copy = 16 * MiB,
                                    .zero_copy_alone = 1008 * KiB,
                                    .prefix = 2 * MiB,
                                    .prefix_series_max = 3 * MiB};

struct Frame {
  enum class Kind : std::uint32_t {
    message = 1,
    zero_copy,  // a message of any size whose payload the sender has not copied
    closing,    // the sender may exit; until its next message, the end of the stream is no failure
    ack,        // a frame with needs_ack() has been read out of the socket
  };

  Kind kind{};
  std::uint32_t size = 0;
  Header header;

  static constexpr Size least_spliced = 1 * MiB;
  // Such a payload may be spliced, so the kernel reads the sender's pages until the ack: see page_pipe.hpp.
  bool needs_ack() const { return kind == Kind::zero_copy && size >= least_spliced; }

  bool is_valid() const {
    switch (kind) {
      case Kind::message: return size <= link_limits.prefix;
      case Kind::zero_copy: return size <= link_limits.zero_copy;
      case Kind::closing:
      case Kind::ack: return size == 0;
    }
    return false;
  }
};

static_assert(sizeof(Frame) == 32 && link_limits.zero_copy_alone < Frame::least_spliced);

// Parses a byte stream, cut at any points, into frames. It does no I/O, so it can be fuzzed.
class FrameReader {
 public:
  class Receiver {
   public:
    // As Sink::receive_buffer.
    virtual std::byte* receive_buffer(const Frame& frame) = 0;
    virtual void on_frame(const Frame& frame, Bytes payload) = 0;

   protected:
    ~Receiver() = default;
  };

  // Where the rest of a partly received payload belongs. Reading straight into it saves a copy.
  MutableBytes unfilled(Receiver& receiver);
  // The caller has written the first `count` bytes of unfilled(), and at least one.
  void filled(std::size_t count, Receiver& receiver);

  // False if the stream is malformed; nothing more may then be fed.
  [[nodiscard]] bool feed(Bytes bytes, Receiver& receiver);

 private:
  Bytes begin_payload(Bytes bytes, Receiver& receiver);

  Frame frame_;
  std::size_t frame_bytes_ = 0;
  MutableBytes payload_;
  MutableBytes unfilled_;
  std::unique_ptr<std::byte[]> spill_;  // holds a payload that comes in pieces and has no receive buffer
};

}  // namespace weft::tcp
