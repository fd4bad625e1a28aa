// A serialisation buffer for Weft's own messages. Values are taken out in the order they were put in.
#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "base/function_ref.hpp"
#include "comm/groups.hpp"

namespace weft {

class PackBuffer {
 public:
  PackBuffer() = default;
  explicit PackBuffer(std::string bytes) : bytes_(std::move(bytes)) {}

  // wrap() serialises the result of `work`, or its error. unwrap() returns that result or throws that error.
  static PackBuffer wrap(FunctionRef<PackBuffer()> work);
  PackBuffer unwrap();

  // The bytes that have not been taken yet.
  std::string_view bytes() const { return std::string_view(bytes_).substr(taken_); }
  bool empty() const { return taken_ == bytes_.size(); }

  template <class T>
  PackBuffer& put(const T& value) {
    static_assert(std::has_unique_object_representations_v<T>, "padding would be sent");
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }
  PackBuffer& put_text(std::string_view text);
  PackBuffer& put_group(const Group& group);
  PackBuffer& append(const PackBuffer& other);

  // The take functions throw if too few bytes are left.
  template <class T>
  T take() {
    T value;
    std::memcpy(&value, take_bytes(sizeof value).data(), sizeof value);
    return value;
  }
  std::string take_text();
  GroupRef take_group();

 private:
  std::string_view take_bytes(std::size_t count);

  std::string bytes_;
  std::size_t taken_ = 0;
};

}  // namespace weft
