#include "launcher/cipher.hpp"

#include "base/error.hpp"
#include "launcher/wire.hpp"

namespace weft::launcher {
namespace {

constexpr std::size_t stream_header_size = crypto_secretstream_xchacha20poly1305_HEADERBYTES;
constexpr std::size_t authenticator_size = crypto_secretstream_xchacha20poly1305_ABYTES;

[[noreturn]] void reject_frame() {
  fail(ErrorClass::other, "a message between mpiexec's processes was changed on the network");
}

}  // namespace

Cipher::Cipher(const KeyPair& own, std::string_view public_key, bool is_server) {
  const auto derive = is_server ? ::crypto_kx_server_session_keys : ::crypto_kx_client_session_keys;
  const std::string own_public_key = own.public_key();
  if (public_key.size() != KeyPair::key_size ||
      derive(receive_key_.data(), send_key_.data(), octets(own_public_key), own.private_key().data(),
             octets(public_key)) != 0)
    fail(ErrorClass::other, "another process of the job gave an invalid public key");
}

std::string Cipher::encrypt(std::string_view text) {
  const std::size_t header_size = sending_ ? 0 : stream_header_size;
  std::string body(header_size + text.size() + authenticator_size, '\0');
  if (!sending_)
    ::crypto_secretstream_xchacha20poly1305_init_push(&sending_.emplace(), octets(body), send_key_.data());
  ::crypto_secretstream_xchacha20poly1305_push(&*sending_, octets(body) + header_size, nullptr, octets(text),
                                               text.size(), nullptr, 0, 0);
  std::string frame;
  Encoder{frame}(body);
  return frame;
}

std::optional<std::string> Cipher::decrypt(std::string_view& bytes) {
  int length = 0;
  if (bytes.size() < sizeof length) return std::nullopt;
  Decoder{bytes}(length);
  const std::size_t header_size = receiving_ ? 0 : stream_header_size;
  if (length < static_cast<int>(header_size + authenticator_size) || length > longest_message + KiB)
    reject_frame();
  if (bytes.size() < sizeof length + length) return std::nullopt;
  std::string_view body = bytes.substr(sizeof length, length);
  bytes.remove_prefix(sizeof length + length);

  if (!receiving_)
    ::crypto_secretstream_xchacha20poly1305_init_pull(&receiving_.emplace(), octets(body),
                                                      receive_key_.data());
  body.remove_prefix(header_size);
  std::string text(body.size() - authenticator_size, '\0');
  if (::crypto_secretstream_xchacha20poly1305_pull(&*receiving_, octets(text), nullptr, nullptr, octets(body),
                                                   body.size(), nullptr, 0) != 0)
    reject_frame();
  return text;
}

}  // namespace weft::launcher
