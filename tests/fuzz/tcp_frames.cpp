// A libFuzzer target for the TCP frame parser; docs/internals/tcp.md has the command. However a stream is
// cut, the parser must find the frames that a plain reading of the whole stream finds.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "transport/tcp/frame.hpp"

namespace {

using namespace weft;

struct Reading {
  std::vector<std::byte> frames;  // the whole ones, as they were on the wire
  bool is_malformed = false;

  bool operator==(const Reading&) const = default;
};

Reading read_whole(Bytes stream) {
  std::size_t end = 0;
  bool is_malformed = false;
  for (tcp::Frame frame; stream.size() - end >= sizeof frame; end += sizeof frame + frame.size) {
    std::memcpy(&frame, &stream[end], sizeof frame);
    is_malformed = !frame.is_valid();
    if (is_malformed || stream.size() - end - sizeof frame < frame.size) break;
  }
  return {{stream.begin(), stream.begin() + end}, is_malformed};
}

class PieceReader final : tcp::FrameReader::Receiver {
 public:
  explicit PieceReader(std::uint64_t seed) : state_(seed) {}

  Reading read(Bytes stream) {
    while (!stream.empty() && !reading_.is_malformed) {
      std::size_t count = std::min(stream.size(), 1 + choose(std::size_t{1} << choose(10)));
      if (const MutableBytes unfilled = reader_.unfilled(*this); !unfilled.empty() && choose(2) == 0) {
        count = std::min(count, unfilled.size());
        std::memcpy(unfilled.data(), stream.data(), count);
        reader_.filled(count, *this);
      } else {
        // A copy of its own, so that a sanitizer sees a read past the piece.
        const std::vector<std::byte> piece(stream.begin(), stream.begin() + count);
        reading_.is_malformed = !reader_.feed(piece, *this);
      }
      stream = stream.subspan(count);
    }
    return reading_;
  }

 private:
  std::size_t choose(std::size_t bound) { return scramble(++state_) % bound; }

  std::byte* receive_buffer(const tcp::Frame& frame) override {
    if (frame.size > tcp::link_limits.zero_copy) std::abort();
    buffer_ = choose(2) == 0 ? std::make_unique_for_overwrite<std::byte[]>(frame.size) : nullptr;
    return buffer_.get();
  }

  void on_frame(const tcp::Frame& frame, Bytes payload) override {
    if (buffer_ && payload.data() != buffer_.get()) std::abort();
    for (const Bytes part : {bytes_of(frame), payload})
      reading_.frames.insert(reading_.frames.end(), part.begin(), part.end());
    buffer_.reset();
  }

  std::uint64_t state_;
  tcp::FrameReader reader_;
  std::unique_ptr<std::byte[]> buffer_;
  Reading reading_;
};

}  // namespace

// The first byte chooses the cuts.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  const Bytes stream = std::as_bytes(std::span(data + 1, size - 1));
  if (PieceReader(scramble(data[0])).read(stream) != read_whole(stream)) std::abort();
  return 0;
}
