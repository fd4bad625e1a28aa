#include "launcher/link.hpp"

#include <array>
#include <cerrno>
#include <utility>

namespace weft::launcher {

std::optional<std::string> read_some(int descriptor) {
  std::array<char, 64 * KiB> bytes;
  const ssize_t got = ::read(descriptor, bytes.data(), bytes.size());
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
  return std::string(bytes.data(), got < 0 ? 0 : got);
}

Link::Link(os::Descriptor in, os::Descriptor out) : in_(std::move(in)), out_(std::move(out)) {
  make_nonblocking(in_.get());
  if (out_) make_nonblocking(out_.get());
}

void Link::send(const Message& message) {
  if (!is_open()) return;
  std::string text;
  Encoder{cipher_ ? text : outgoing_}(message);
  if (cipher_) outgoing_ += cipher_->encrypt(text);
}

void Link::flush() {
  if (outgoing_.empty()) return;
  const ssize_t written = ::write(out(), outgoing_.data(), outgoing_.size());
  if (written >= 0)
    outgoing_.erase(0, written);
  else if (errno != EAGAIN && errno != EINTR)
    outgoing_.clear();  // the other end has gone; read() reports that after its last messages
}

void Link::watch(Poller& poller, Receiver receiver) {
  if (!is_open()) return;
  if (has_unsent()) poller.on_writable(out(), [this] { flush(); });
  listening_ = static_cast<bool>(receiver);
  if (listening_) poller.on_readable(in_.get(), [this, receiver = std::move(receiver)] { read(receiver); });
}

int Link::tick() {
  if (!has_unsent()) send({.kind = Kind::ping});
  return listening_ ? ++silent_ticks_ : 0;
}

void Link::read(const Receiver& receiver) {
  const auto bytes = is_open() ? read_some(in_.get()) : std::nullopt;
  if (!bytes) return;
  if (bytes->empty()) {
    in_ = {};
    out_ = {};
    outgoing_.clear();
    return;
  }
  if (cipher_)
    decrypt(*bytes);
  else
    incoming_ += *bytes;
  if (!has_banner()) skip_to_banner();
  if (!has_banner()) return;
  silent_ticks_ = 0;

  std::vector<Message> messages;
  std::string_view rest = incoming_;
  while (auto message = take_message(rest))
    if (message->kind != Kind::ping) messages.push_back(std::move(*message));
  incoming_.erase(0, incoming_.size() - rest.size());
  for (const Message& message : messages) receiver(message);
}

void Link::decrypt(std::string_view bytes) {
  std::string_view rest = partial_frame_ += bytes;
  while (const auto text = cipher_->decrypt(rest)) incoming_ += *text;
  partial_frame_.erase(0, partial_frame_.size() - rest.size());
}

void Link::skip_to_banner() {
  constexpr std::size_t most_kept = 4 * KiB;
  if (const std::size_t start = incoming_.find(awaited_banner_); start != std::string::npos)
    incoming_.erase(0, start + std::exchange(awaited_banner_, "").size());
  else if (incoming_.size() > most_kept)
    incoming_.erase(0, incoming_.size() - most_kept);
}

}  // namespace weft::launcher
