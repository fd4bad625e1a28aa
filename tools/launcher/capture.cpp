#include "launcher/capture.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "launcher/children.hpp"
#include "launcher/link.hpp"

namespace weft::launcher {
namespace {

constexpr std::size_t most_at_once = 64;

struct Capture {
  pid_t pid = 0;  // 0 if the program was not found
  os::Descriptor output;
  std::string text;
};

Capture start_capture(const std::vector<std::string>& words, std::string_view path) {
  const auto program = find_program(words[0], path);
  if (!program || ::access(program->c_str(), X_OK) != 0) return {};
  const os::Descriptor null = open_null_device();
  Pipe pipe = open_pipe();
  return {spawn({Role::interactive,
                 program->c_str(),
                 pointers_to(words).data(),
                 environ,
                 {null.get(), pipe.write_end.get(), null.get()}}),
          std::move(pipe.read_end)};
}

void read_until_closed(std::vector<Capture>& captures, Nanoseconds deadline) {
  const auto is_open = [](const Capture& capture) { return static_cast<bool>(capture.output); };
  for (Poller poller; std::any_of(captures.begin(), captures.end(), is_open) && now() < deadline;
       poller.wait()) {
    poller.at(deadline, [] {});
    for (Capture& capture : captures)
      poller.on_readable(capture.output.get(), [&capture] {
        const auto bytes = read_some(capture.output.get());
        if (bytes == "") capture.output = {};
        capture.text += bytes.value_or("");
      });
  }
}

std::optional<std::string> finish_capture(Capture& capture) {
  if (capture.pid == 0) return std::nullopt;
  if (capture.output) ::kill(capture.pid, SIGKILL);
  int status = 0;
  ::waitpid(capture.pid, &status, 0);
  return status == 0 && !capture.output ? std::optional(std::move(capture.text)) : std::nullopt;
}

}  // namespace

std::vector<std::optional<std::string>> capture_outputs(const std::vector<std::vector<std::string>>& commands,
                                                        std::string_view path, double seconds) {
  std::vector<std::optional<std::string>> outputs;
  while (outputs.size() < commands.size()) {
    std::vector<Capture> captures;
    for (std::size_t i = outputs.size(); i < commands.size() && captures.size() < most_at_once; ++i)
      captures.push_back(start_capture(commands[i], path));
    read_until_closed(captures, from_now(seconds));
    for (Capture& capture : captures) outputs.push_back(finish_capture(capture));
  }
  return outputs;
}

}  // namespace weft::launcher
