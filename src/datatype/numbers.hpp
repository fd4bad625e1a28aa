// Loads and stores of unaligned numbers, including the formats that C++20 has no type for.
#pragma once

#include <array>
#include <cfloat>
#include <cstring>
#include <tuple>
#include <type_traits>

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

// The floats of 16 bits. Arithmetic on them is done in float, which is wide enough for the second rounding to
// give the correct result. `narrow` rounds to the nearest, ties to even. It makes all NaNs the same one,
// because processors differ in the NaN that they produce.
//
// `Word` and `Float` are std::uint32_t and float, or vectors of them. They are passed by reference, because
// the calling convention for vectors differs between instruction sets.

// IEEE 754 binary16.
struct Half {
  static constexpr std::uint32_t bias_step = (127 - 15) << 23, least_normal = (127 - 14) << 23;

  template <class Word, class Float>
  [[gnu::always_inline]] static void widen(const Word& bits, Float& value) {
    const Word magnitude = (bits & 0x7fff) << 13;
    const Word normal =
        magnitude + (magnitude >= 0x7c00U << 13 ? Word() + 2 * bias_step : Word() + bias_step);
    const Float subnormal = __builtin_bit_cast(Float, magnitude + least_normal) - 0x1p-14F;
    const Word wide = magnitude < 0x400U << 13 ? __builtin_bit_cast(Word, subnormal) : normal;
    value = __builtin_bit_cast(Float, wide | (bits & 0x8000) << 16);
  }
  template <class Word, class Float>
  [[gnu::always_inline]] static void narrow(const Float& value, Word& bits) {
    const Word all = __builtin_bit_cast(Word, value), magnitude = all & 0x7fffffff;
    const Word normal = (magnitude - bias_step + 0xfff + (magnitude >> 13 & 1)) >> 13;
    // The last bit of 0.5F is worth as much as that of a subnormal, so the addition rounds.
    const Word subnormal = __builtin_bit_cast(Word, __builtin_bit_cast(Float, magnitude) + 0.5F) & 0x7ff;
    bits = magnitude < least_normal ? subnormal : normal < 0x7c00 ? normal : Word() + 0x7c00;
    bits = magnitude > 0x7f800000 ? Word() + 0x7e00 : bits | (all >> 16 & 0x8000);
  }

  std::uint16_t stored;
};

// bfloat16: the upper half of a float.
struct BFloat {
  template <class Word, class Float>
  [[gnu::always_inline]] static void widen(const Word& bits, Float& value) {
    value = __builtin_bit_cast(Float, bits << 16);
  }
  template <class Word, class Float>
  [[gnu::always_inline]] static void narrow(const Float& value, Word& bits) {
    const Word all = __builtin_bit_cast(Word, value);
    bits = (all & 0x7fffffff) > 0x7f800000 ? Word() + 0x7fc0 : (all + 0x7fff + (all >> 16 & 1)) >> 16;
  }

  std::uint16_t stored;
};

template <class T>
constexpr bool is_short_float = std::is_same_v<T, Half> || std::is_same_v<T, BFloat>;

// The C++ type of each NumberFormat, in the order of that enumeration. The last stands in for `none`.
using NumberTypes =
    std::tuple<std::int8_t, std::int16_t, std::int32_t, std::int64_t, __int128_t, std::uint8_t, std::uint16_t,
               std::uint32_t, std::uint64_t, Half, BFloat, float, double, Quad, long double, std::uint8_t>;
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
  if constexpr (is_short_float<T>) {
    float wide = 0;
    T::widen(std::uint32_t{value.stored}, wide);
    return wide;
  } else {
    return value;
  }
}

template <class T>
void store_number(std::byte* to, decltype(load_number<T>(to)) value) {
  if constexpr (is_short_float<T>) {
    std::uint32_t bits = 0;
    T::narrow(value, bits);
    store_number<std::uint16_t>(to, static_cast<std::uint16_t>(bits));
  } else {
    std::memcpy(to, &value, sizeof value);
  }
}

// The x87 format fills only ten of its bytes. The rest are zeroed, so that equal results are equal bits.
template <>
inline void store_number<long double>(std::byte* to, long double value) {
  std::memset(to, 0, sizeof value);
  std::memcpy(to, &value, LDBL_MANT_DIG == 64 ? 10 : sizeof value);
}

}  // namespace weft
