// Parses a byte stream, cut at any points, into frames. It does no I/O, so it can be fuzzed.
#pragma once

#include <memory>

#include "transport/tcp/frame.hpp"

namespace weft::tcp {

class FrameReader {
 public:
  class Receiver {
   public:
    // Where the payload of a zero-copy frame belongs; null leaves that to the reader.
    virtual std::byte* receive_buffer(const Frame& frame) = 0;
    virtual void on_frame(const Frame& frame, Bytes payload) = 0;

   protected:
    ~Receiver() = default;
  };

  // Where the rest of a partly received payload belongs. Reading straight into it saves a copy.
  MutableBytes unfilled() const { return unfilled_; }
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
