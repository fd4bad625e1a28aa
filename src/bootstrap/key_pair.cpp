#include "bootstrap/key_pair.hpp"

#include <sodium.h>

#include "base/error.hpp"

namespace weft {
namespace {

void initialise_sodium() {
  if (::sodium_init() < 0) fail(ErrorClass::other, "cannot initialise libsodium");
}

}  // namespace

KeyPair::KeyPair(std::string_view seed) {
  initialise_sodium();
  ::crypto_generichash(private_.data(), key_size, octets(seed), seed.size(), nullptr, 0);
  ::crypto_scalarmult_base(public_.data(), private_.data());
}

std::string KeyPair::seal(std::string_view text, std::string_view public_key) {
  initialise_sodium();
  std::string sealed(text.size() + crypto_box_SEALBYTES, '\0');
  if (public_key.size() != key_size ||
      ::crypto_box_seal(octets(sealed), octets(text), text.size(), octets(public_key)) != 0)
    fail(ErrorClass::other, "another process of the job gave an invalid public key");
  return sealed;
}

std::optional<std::string> KeyPair::unseal(std::string_view sealed) const {
  if (sealed.size() < crypto_box_SEALBYTES) return std::nullopt;
  std::string text(sealed.size() - crypto_box_SEALBYTES, '\0');
  if (::crypto_box_seal_open(octets(text), octets(sealed), sealed.size(), public_.data(), private_.data()) !=
      0)
    return std::nullopt;
  return text;
}

}  // namespace weft
