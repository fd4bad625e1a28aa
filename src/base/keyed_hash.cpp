#include "base/keyed_hash.hpp"

#include <sodium.h>

namespace weft {
namespace {

// libsodium takes all data as unsigned char. No function used here needs sodium_init().
unsigned char* as_octets(void* data) { return static_cast<unsigned char*>(data); }
const unsigned char* as_octets(const void* data) { return static_cast<const unsigned char*>(data); }

}  // namespace

std::uint64_t keyed_hash(const HashKey& key, Bytes message) {
  static_assert(sizeof key == crypto_shorthash_siphash24_KEYBYTES);
  std::uint64_t hash = 0;
  ::crypto_shorthash_siphash24(as_octets(&hash), as_octets(message.data()), message.size(), as_octets(&key));
  return hash;
}

HashKey key_from(std::string_view secret) {
  HashKey key{};
  ::crypto_generichash(as_octets(&key), sizeof key, as_octets(secret.data()), secret.size(), nullptr, 0);
  return key;
}

bool is_same_secret(std::string_view a, std::string_view b) {
  return a.size() == b.size() && ::sodium_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace weft
