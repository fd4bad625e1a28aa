// Loads and stores of unaligned numbers, including the formats that C++20 has no type for.
#pragma once

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <tuple>

#include "base/types.hpp"
#include "datatype/predefined.hpp"

namespace weft {

static_assert(sizeof(long) == 8 && sizeof(wchar_t) == 4 && sizeof(long double) == 16,
              "predefined.def describes 64-bit Linux");

// IEEE 754 binary128.
#if LDBL_MANT_DIG == 113
using Quad = long double;
#else
using Quad = __float128;
#endif

// IEEE 754 binary16. Arithmetic on it is done in float, which is wide enough to round correctly.
struct Half {
  std::uint16_t bits;
};

// The C++ type of each NumberFormat, in the order of that enumeration. The last stands in for `none`.
using NumberTypes =
    std::tuple<std::int8_t, std::int16_t, std::int32_t, std::int64_t, __int128_t, std::uint8_t, std::uint16_t,
               std::uint32_t, std::uint64_t, Half, float, double, Quad, long double, std::uint8_t>;
static_assert(std::tuple_size_v<NumberTypes> == static_cast<std::size_t>(NumberFormat::none) + 1);

constexpr Size size_of(NumberFormat format) {
  constexpr auto sizes =
      std::apply([](auto... number) { return std::array{sizeof(number)...}; }, NumberTypes());
  return format == NumberFormat::none ? 0 : static_cast<Size>(sizes[static_cast<int>(format)]);
}

template <class T>
auto load_number(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void store_number(std::byte* to, decltype(load_number<T>(to)) value) {
  std::memcpy(to, &value, sizeof value);
}

// The x87 format fills only ten of its bytes. The rest are zeroed, so that equal results are equal bits.
template <>
inline void store_number<long double>(std::byte* to, long double value) {
  std::memset(to, 0, sizeof value);
  std::memcpy(to, &value, LDBL_MANT_DIG == 64 ? 10 : sizeof value);
}

template <>
inline auto load_number<Half>(const std::byte* from) {
  const unsigned bits = load_number<std::uint16_t>(from);
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const auto mantissa = static_cast<float>((bits & 1023) + (exponent == 0 ? 0 : 1024));
  float magnitude = std::ldexp(mantissa, std::max(exponent, 1) - 25);
  if (exponent == 31) magnitude = (bits & 1023) == 0 ? INFINITY : NAN;
  return bits >> 15 ? -magnitude : magnitude;
}

template <>
inline void store_number<Half>(std::byte* to, float value) {
  const float magnitude = std::fabs(value);
  int bits = std::isnan(value) ? 0x7e00 : 0x7c00;
  if (magnitude < 65536) {
    const int exponent = std::max(std::ilogb(magnitude), -14);
    bits = ((exponent + 14) << 10) + static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  }
  store_number<std::uint16_t>(to, static_cast<std::uint16_t>(std::signbit(value) ? bits | 0x8000 : bits));
}

}  // namespace weft
