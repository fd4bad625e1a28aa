#include "launcher/rank_input.hpp"

#include <algorithm>
#include <cerrno>

#include "launcher/children.hpp"

namespace weft::launcher {

os::Descriptor RankInput::add_reader() {
  Pipe pipe = open_pipe();
  make_nonblocking(pipe.write_end.get());
  readers_.push_back({std::move(pipe.write_end)});
  return std::move(pipe.read_end);
}

void RankInput::give(std::string bytes) {
  piece_ = std::move(bytes);
  for (Reader& reader : readers_) {
    reader.written = 0;
    if (piece_.empty()) reader.pipe = {};
  }
  answer_if_taken();
}

void RankInput::watch(Poller& poller) {
  for (Reader& reader : readers_)
    if (reader.written < piece_.size())
      poller.on_writable(reader.pipe.get(), [this, &reader] { write(reader); });
}

void RankInput::write(Reader& reader) {
  const ssize_t written =
      ::write(reader.pipe.get(), piece_.data() + reader.written, piece_.size() - reader.written);
  if (written >= 0)
    reader.written += written;
  else if (errno != EAGAIN && errno != EINTR)
    reader.pipe = {};
  answer_if_taken();
}

void RankInput::answer_if_taken() {
  const auto is_open = [](const Reader& reader) { return static_cast<bool>(reader.pipe); };
  const auto is_behind = [&](const Reader& reader) { return reader.pipe && reader.written < piece_.size(); };
  if (std::none_of(readers_.begin(), readers_.end(), is_behind))
    uplink_.send({Kind::input_taken, node_, 0, std::none_of(readers_.begin(), readers_.end(), is_open)});
}

}  // namespace weft::launcher
