// A message of any length that is filled and emptied in the same order. Used while making communicators.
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

  // What `work` returns, or the error that it throws. `unwrap` gives back the one or throws the other.
  static PackBuffer wrap(FunctionRef<PackBuffer()> work);
  PackBuffer unwrap();

  // All that has not been taken.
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

  // These throw if the pack buffer ends too soon.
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
