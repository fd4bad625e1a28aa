// SipHash-2-4 (Aumasson and Bernstein), with which a process proves that it holds a secret without
// showing it.
#pragma once

#include <array>
#include <string_view>

#include "base/types.hpp"

namespace weft {

using HashKey = std::array<std::uint64_t, 2>;

std::uint64_t keyed_hash(const HashKey& key, Bytes message);

// Derives a key from a secret of any length.
HashKey key_from(std::string_view secret);

// Compares in constant time, so that the time taken does not reveal where the first difference is.
bool is_same_secret(std::string_view a, std::string_view b);

}  // namespace weft
