#include "bootstrap/pmi_client.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <cassert>
#include <cerrno>

#include "base/error.hpp"
#include "os/local_socket.hpp"

namespace weft::pmi {
namespace {

// A long value is stored in pieces. The first character of a piece tells whether more follow.
constexpr char more_pieces = '+';
constexpr char last_piece = '.';
constexpr std::size_t longest_published_value = 1 * MiB;

// The agent reads the rank back from the key.
std::string piece_key(int rank, std::string_view key, int piece) {
  return fmt::format("weft.{}.{}.{}", key, rank, piece);
}

bool succeeded(const Line& reply) { return reply.field("rc").empty() || reply.field("rc") == "0"; }

}  // namespace

bool Client::send(const std::string& line) { return os::send_with_descriptor(socket_.get(), line + '\n'); }

Line Client::receive(std::string_view reply) {
  for (;;) {
    if (auto line = reader_.next()) {
      if (line->text().empty()) continue;
      if (line->command() == reply) return std::move(*line);
      fail(ErrorClass::other, "the launcher answered '{:.200}' where PMI has {}", line->text(), reply);
    }
    os::Received received = *os::receive_with_descriptor(socket_.get(), os::Blocking::yes);
    if (received.bytes.empty()) fail(ErrorClass::other, "the launcher closed its connection to this process");
    if (received.enclosed) enclosed_ = std::move(received.enclosed);
    reader_.add(received.bytes);
  }
}

int Client::drain() {
  while (const auto received = os::receive_with_descriptor(socket_.get(), os::Blocking::no))
    if (received->bytes.empty()) ::_exit(1);
  return socket_.get();
}

Line Client::call(const std::string& request, std::string_view reply) {
  if (!send(request)) fail_system("cannot write to the launcher");
  return receive(reply);
}

bool Client::abort_and_wait(int exit_status, std::string_view report) {
  static std::atomic<bool> has_begun;  // a second abort's line could be sent into the middle of the first's
  if (!has_begun.exchange(true)) {
    std::array<char, 1 * KiB> line;
    char* end = fmt::format_to(line.data(), "cmd=abort exitcode={} report=", exit_status);
    for (const char byte : report) {
      end = fmt::format_to(end, "{:02x}", static_cast<unsigned char>(byte));
      if (line.data() + line.size() - end < 3)
        os::send_with_descriptor(socket_.get(), {line.data(), std::exchange(end, line.data())});
    }
    *end++ = '\n';
    if (!os::send_with_descriptor(socket_.get(), {line.data(), end})) return false;
  }
  pollfd hang_up{socket_.get(), POLLRDHUP, 0};
  while (::poll(&hang_up, 1, -1) < 0 && errno == EINTR) continue;
  char acknowledgement = 0;
  return ::recv(socket_.get(), &acknowledgement, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
}

void Client::use_key_value_store(std::string_view name, int longest_value) {
  store_name_ = name;
  piece_size_ = (longest_value - 2) / 2;  // two digits a byte, less the first character and a final NUL
}

std::optional<std::string> Client::get(std::string_view key) {
  const Line reply = call(fmt::format("cmd=get kvsname={} key={}", store_name_, key), "get_result");
  if (!succeeded(reply)) return std::nullopt;
  return std::string(reply.field("value"));
}

void Client::publish(int rank, std::string_view key, std::string_view value) {
  assert(piece_size_ > 0);
  for (int piece = 0; piece == 0 || !value.empty(); ++piece) {
    const std::string_view part = value.substr(0, piece_size_);
    value.remove_prefix(part.size());
    const Line reply =
        call(fmt::format("cmd=put kvsname={} key={} value={}{}", store_name_, piece_key(rank, key, piece),
                         value.empty() ? last_piece : more_pieces, to_hex(part)),
             "put_result");
    if (!succeeded(reply)) fail(ErrorClass::other, "the launcher did not store '{}': {}", key, reply.text());
  }
}

std::optional<std::string> Client::look_up(int rank, std::string_view key) {
  std::string value;
  for (int piece = 0; value.size() <= longest_published_value; ++piece) {
    const auto part = get(piece_key(rank, key, piece));
    if (!part || part->size() < (part->starts_with(more_pieces) ? 2 : 1)) return std::nullopt;
    value += from_hex(std::string_view(*part).substr(1));
    if (part->front() != more_pieces) return value;
  }
  fail(ErrorClass::other, "rank {} published more than {} bytes as '{}'", rank, longest_published_value, key);
}

}  // namespace weft::pmi
