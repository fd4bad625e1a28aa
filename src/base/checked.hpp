// Arithmetic on sizes that come from users or from the wire.
#pragma once

#include "base/error.hpp"
#include "base/types.hpp"

namespace weft {

inline Size checked_add(Size a, Size b) {
  Size sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail(ErrorClass::count, "{} + {} does not fit in 64 bits", a, b);
  return sum;
}

inline Size checked_multiply(Size a, Size b) {
  Size product = 0;
  if (__builtin_mul_overflow(a, b, &product))
    fail(ErrorClass::count, "{} x {} does not fit in 64 bits", a, b);
  return product;
}

template <class To, class From>
To narrow(From value) {
  if (!std::in_range<To>(value))
    fail(ErrorClass::value_too_large, "{} does not fit in {} bits", value, 8 * sizeof(To));
  return static_cast<To>(value);
}

}  // namespace weft
