#include "launcher/wire.hpp"

#include "base/checked.hpp"

namespace weft::launcher {
namespace {

constexpr std::size_t message_header_size = 5 * sizeof(std::int32_t);

[[noreturn]] void reject_garbled() {
  fail(ErrorClass::other, "a message between mpiexec's processes is garbled");
}

}  // namespace

void Encoder::operator()(int number) {
  for (int shift = 0; shift < 32; shift += 8) bytes_ += static_cast<char>(number >> shift);
}

void Encoder::operator()(std::string_view text) {
  (*this)(narrow<int>(text.size()));
  bytes_ += text;
}

void Encoder::operator()(const std::vector<std::string>& texts) {
  (*this)(narrow<int>(texts.size()));
  for (const std::string& text : texts) (*this)(text);
}

void Encoder::operator()(const std::vector<int>& numbers) {
  (*this)(narrow<int>(numbers.size()));
  for (const int number : numbers) (*this)(number);
}

void Encoder::operator()(const Message& message) {
  for (const int number : {static_cast<int>(message.kind), message.node, message.rank, message.value})
    (*this)(number);
  (*this)(message.data);
}

std::string_view Decoder::take(int count) {
  if (count < 0 || count > std::ssize(rest_)) reject_garbled();
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

void Decoder::operator()(int& number) {
  std::uint32_t bits = 0;
  for (const unsigned char byte : take(4)) bits = bits >> 8 | std::uint32_t{byte} << 24;
  number = static_cast<int>(bits);
}

void Decoder::operator()(std::string& text) {
  int length = 0;
  (*this)(length);
  text = take(length);
}

void Decoder::operator()(std::vector<std::string>& texts) {
  int count = 0;
  for ((*this)(count); count > 0; --count) (*this)(texts.emplace_back());
}

void Decoder::operator()(std::vector<int>& numbers) {
  int count = 0;
  numbers.clear();
  for ((*this)(count); count > 0; --count) (*this)(numbers.emplace_back());
}

std::string encode_ranks(const std::vector<int>& ranks) {
  std::string bytes;
  Encoder encode(bytes);
  encode(ranks);
  return bytes;
}

std::vector<int> decode_ranks(std::string_view bytes) {
  std::vector<int> ranks;
  Decoder decode(bytes);
  decode(ranks);
  return ranks;
}

std::optional<Message> take_message(std::string_view& bytes) {
  if (bytes.size() < message_header_size) return std::nullopt;
  Message message{};
  int kind = 0, length = 0;
  Decoder decode(bytes);
  for (int* number : {&kind, &message.node, &message.rank, &message.value, &length}) decode(*number);
  if (kind < 0 || kind > static_cast<int>(Kind::last) || length < 0 || length > longest_message)
    reject_garbled();
  if (bytes.size() < message_header_size + length) return std::nullopt;
  message.kind = static_cast<Kind>(kind);
  message.data = bytes.substr(message_header_size, length);
  bytes.remove_prefix(message_header_size + length);
  return message;
}

}  // namespace weft::launcher
