// Integers as arguments. A body sees every count, size and displacement as a Size, whatever its width in
// C, and so serves the ordinary and the large-count call alike.
#pragma once

#include <vector>

#include "api/argument.hpp"

namespace weft::api {
namespace decode {

template <class T>
T& pointee(Arg<T*> given) {
  if (!given.value) [[unlikely]]
    reject_null(given.name);
  return *given.value;
}

template <class T>
std::span<T> array(Arg<T*> given, Size length) {
  if (length <= 0) return {};
  return {&pointee(given), static_cast<std::size_t>(length)};
}

inline int natural(Arg<int> given, ErrorClass error_class) {
  if (given.value < 0) [[unlikely]]
    reject_negative(given.name, given.value, error_class);
  return given.value;
}

inline Size count(Arg<Size> given) {
  if (given.value < 0) [[unlikely]]
    reject_negative(given.name, given.value, ErrorClass::count);
  return given.value;
}

}  // namespace decode

// An input array of int or of 64-bit integers.
class Sizes {
 public:
  template <class T>
  explicit Sizes(Arg<const T*> array, Size length = unknown_length)
      : data_(array.value), name_(array.name), length_(length), is_wide_(sizeof(T) == sizeof(Size)) {}

  const char* name() const { return name_; }
  Size size() const { return length_; }
  Size operator[](Size index) const {
    if (!data_) [[unlikely]]
      reject_null(name_);
    if (!is_wide_) return static_cast<const int*>(data_)[index];
    // Copied, because MPI_Count may be long or long long.
    return load_unaligned<Size>(static_cast<const Size*>(data_) + index);
  }

  std::vector<Size> first(Size length) const;
  std::vector<Size> all() const { return first(length_); }

 private:
  const void* data_;
  const char* name_;
  Size length_;
  bool is_wide_;
};

// Sizes that must not be negative.
class Counts : private Sizes {
 public:
  using Sizes::Sizes;

  Size operator[](Size index) const {
    const Size value = Sizes::operator[](index);
    if (value < 0) [[unlikely]]
      reject(index, value);
    return value;
  }

  std::vector<Size> first(Size length) const;
  std::vector<Size> all() const { return first(size()); }

 private:
  [[noreturn, gnu::cold]] void reject(Size index, Size value) const;
};

// An output or in-out argument that is an int or a 64-bit integer. Programs query sizes in inner loops, so it
// is inline and passed by reference: copying one that was just built causes a store-forwarding stall.
class OutSize {
 public:
  template <class T>
  explicit OutSize(Arg<T*> pointer) : OutSize(pointer, sizeof(T) == sizeof(Size), 0) {}

  Size get() const {
    if (!is_wide_) return *static_cast<int*>(pointer_.value);
    return load_unaligned<Size>(pointer_.value);
  }
  bool holds(Size value) const { return is_wide_ || value == static_cast<int>(value); }
  // Throws if the value does not fit.
  void operator=(Size value) const {
    if (!holds(value)) reject_too_large(pointer_.name, value);
    if (is_wide_)
      std::memcpy(pointer_.value, &value, sizeof value);
    else
      *static_cast<int*>(pointer_.value) = static_cast<int>(value);
  }
  void set_or_undefined(Size value) const { *this = holds(value) ? value : abi.undefined; }

 private:
  friend class OutSizes;

  OutSize(Arg<void*> array, bool is_wide, Size index) : pointer_(array), is_wide_(is_wide) {
    if (!array.value) reject_null(array.name);
    pointer_.value = static_cast<std::byte*>(array.value) + index * (is_wide ? sizeof(Size) : sizeof(int));
  }
  [[noreturn, gnu::cold]] static void reject_too_large(const char* name, Size value);

  Arg<void*> pointer_;
  bool is_wide_;
};

class OutSizes {
 public:
  template <class T>
  OutSizes(Arg<T*> array, Size length)
      : array_(array), length_(length), is_wide_(sizeof(T) == sizeof(Size)) {}

  Size size() const { return length_; }
  OutSize operator[](Size index) const { return {array_, is_wide_, index}; }

 private:
  Arg<void*> array_;
  Size length_;
  bool is_wide_;
};

}  // namespace weft::api
