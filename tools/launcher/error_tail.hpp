// Keeps the end of the error output of ssh or a scheduler's command, which is shown only if the job fails
// there.
#pragma once

#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/text.hpp"
#include "launcher/children.hpp"
#include "launcher/link.hpp"

namespace weft::launcher {

// Puts a newline and an indent before each line of `text`.
inline std::string quote_lines(std::string_view text) {
  std::string lines;
  for (const std::string_view line : split(text, '\n')) lines += fmt::format("\n  {}", line);
  return lines;
}

class ErrorTail {
 public:
  // Opens the pipe, and returns the end that the child writes to.
  os::Descriptor open() {
    Pipe pipe = open_pipe();
    pipe_ = std::move(pipe.read_end);
    make_nonblocking(pipe_.get());
    return std::move(pipe.write_end);
  }

  bool is_open() const { return static_cast<bool>(pipe_); }
  void watch(Poller& poller) {
    poller.on_readable(pipe_.get(), [this] { read(); });
  }
  std::string quote() {
    read();
    return quote_lines(text_);
  }

 private:
  static constexpr std::size_t most_kept = 2 * KiB;

  void read() {
    const auto bytes = pipe_ ? read_some(pipe_.get()) : std::nullopt;
    if (!bytes) return;
    if (bytes->empty()) pipe_ = {};
    text_ += *bytes;
    if (text_.size() > most_kept) text_.erase(0, text_.size() - most_kept);
  }

  os::Descriptor pipe_;
  std::string text_;
};

}  // namespace weft::launcher
