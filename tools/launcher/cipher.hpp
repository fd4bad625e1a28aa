// Encrypts and authenticates both directions of a connection, with libsodium's secretstream.
//
// The bytes travel in frames, each a 4-byte length and then the ciphertext. The first frame of a direction
// also holds the stream's header. A frame that was changed, dropped or replayed does not decrypt.
#pragma once

#include <sodium.h>

#include <optional>
#include <string>
#include <string_view>

#include "bootstrap/key_pair.hpp"

namespace weft::launcher {

class Cipher {
 public:
  // What the first frame of a direction adds to the size of its text.
  static constexpr std::size_t first_frame_overhead =
      4 + crypto_secretstream_xchacha20poly1305_HEADERBYTES + crypto_secretstream_xchacha20poly1305_ABYTES;

  // For a connection to the owner of `public_key`. Exactly one of its two ends is the server.
  Cipher(const KeyPair& own, std::string_view public_key, bool is_server);

  // Returns one frame.
  std::string encrypt(std::string_view text);
  // Removes the first frame from `bytes`, unless part of it is still to come. Throws if it is not authentic.
  std::optional<std::string> decrypt(std::string_view& bytes);

 private:
  KeyPair::Key receive_key_{}, send_key_{};
  std::optional<crypto_secretstream_xchacha20poly1305_state> sending_, receiving_;
};

}  // namespace weft::launcher
