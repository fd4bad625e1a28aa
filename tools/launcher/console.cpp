#include "launcher/console.hpp"

#include <sys/stat.h>

#include "base/error.hpp"

namespace weft::launcher {
namespace {

// What is typed while the job is in the background is for the shell.
bool is_in_background() {
  const pid_t foreground = ::tcgetpgrp(STDIN_FILENO);
  return foreground > 0 && foreground != ::getpgrp();
}

}  // namespace

Console::Console(const std::string& tag) {
  struct stat files[3] = {};
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    ::fstat(descriptor, &files[descriptor]);
    if (descriptor == STDERR_FILENO && files[1].st_dev == files[2].st_dev &&
        files[1].st_ino == files[2].st_ino)
      break;
    const Nanoseconds max_wait = (::isatty(descriptor) ? 1 : 10) * os::second;
    mergers_.emplace_back(tag, max_wait,
                          [this](int to, std::string_view bytes) { writer_.write(to, bytes); });
  }
}

LineMerger& Console::merger_for(int descriptor) {
  return descriptor == STDOUT_FILENO ? mergers_.front() : mergers_.back();
}

void Console::print(const Message& output) {
  const int descriptor = output.value == STDOUT_FILENO ? STDOUT_FILENO : STDERR_FILENO;
  merger_for(descriptor).add({output.rank, descriptor}, output.data, now());
}

void Console::say(std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  merger_for(STDERR_FILENO).add({-1, STDERR_FILENO}, fmt::format("weft: {}\n", text), now());
}

void Console::finish() {
  for (LineMerger& merger : mergers_) merger.finish();
}

void Console::watch(Poller& poller) {
  // When congested, the ranks' output is not read, so an unfinished line has not really paused.
  if (!is_congested())
    for (LineMerger& merger : mergers_) poller.at(merger.next_due(), [&merger] { merger.advance(now()); });
  writer_.watch(poller);
}

void InputRelay::watch(Poller& poller, Receiver send) {
  if (read_from_ > now()) return poller.at(read_from_, [] {});
  poller.on_readable(STDIN_FILENO, [this, send = std::move(send)] {
    if (is_in_background()) {
      read_from_ = now() + 200 * os::millisecond;
    } else if (auto bytes = read_some(STDIN_FILENO)) {
      read_from_ = never;
      send({.kind = Kind::input, .node = 0, .data = std::move(*bytes)});
    }
  });
}

}  // namespace weft::launcher
