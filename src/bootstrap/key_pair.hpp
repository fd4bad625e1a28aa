// An X25519 key pair, made for one job, with which secrets cross a network that others can read.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace weft {

class KeyPair {
 public:
  static constexpr std::size_t key_size = 32;
  using Key = std::array<unsigned char, key_size>;

  // The same `seed`, which must be random and secret, gives the same pair.
  explicit KeyPair(std::string_view seed);

  std::string public_key() const { return {public_.begin(), public_.end()}; }
  const Key& private_key() const { return private_; }

  // Encrypts `text` so that only the owner of `public_key` can read it.
  static std::string seal(std::string_view text, std::string_view public_key);
  // Nothing if `sealed` was changed, or was not sealed for this pair.
  std::optional<std::string> unseal(std::string_view sealed) const;

 private:
  Key public_, private_;
};

// libsodium takes all data as unsigned char.
inline const unsigned char* octets(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
inline unsigned char* octets(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

}  // namespace weft
