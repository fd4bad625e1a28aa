// A serialisation buffer for Weft's own messages. Values are taken out in the order they were put in.
#pragma once

#include <cstring>
#include <string_view>

#include "base/error.hpp"
#include "base/function_ref.hpp"
#include "comm/groups.hpp"

namespace weft {

class PackBuffer {
 public:
  PackBuffer() = default;
  explicit PackBuffer(std::string bytes) : bytes_(std::move(bytes)) {}

  // wrap() serialises the result of `work`, or its error. unwrap() returns that result or throws that error.
  static PackBuffer wrap(FunctionRef<PackBuffer()> work) {
    try {
      return PackBuffer().put(ErrorClass::success).append(work());
    } catch (const std::exception&) {
      const Error error = current_error();
      return PackBuffer().put(error.error_class()).put_text(error.message());
    }
  }
  PackBuffer unwrap() {
    const auto outcome = take<ErrorClass>();
    if (outcome != ErrorClass::success) throw Error(outcome, take_text());
    return std::move(*this);
  }

  // The bytes that have not been taken yet.
  std::string_view bytes() const { return std::string_view(bytes_).substr(taken_); }
  bool empty() const { return taken_ == bytes_.size(); }

  template <class T>
  PackBuffer& put(const T& value) {
    static_assert(std::has_unique_object_representations_v<T>, "padding would be sent");
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }
  PackBuffer& put_text(std::string_view text) {
    put<std::uint64_t>(text.size());
    bytes_ += text;
    return *this;
  }
  PackBuffer& put_list(const auto& items) {
    put<std::uint64_t>(items.size());
    for (const auto& item : items) put(item);
    return *this;
  }
  PackBuffer& put_group(const Group& group) { return put_list(group.runs()); }
  PackBuffer& append(const PackBuffer& other) {
    bytes_ += other.bytes();
    return *this;
  }

  // The take functions throw if too few bytes are left.
  template <class T>
  T take() {
    return load_unaligned<T>(take_bytes(sizeof(T)).data());
  }
  std::string take_text() { return std::string(take_bytes(take<std::uint64_t>())); }
  template <class T>
  std::vector<T> take_list() {
    std::vector<T> items;
    for (auto count = take<std::uint64_t>(); count > 0; --count) items.push_back(take<T>());
    return items;
  }
  GroupRef take_group() {
    auto group = make_ref<Group>();
    for (auto runs = take<std::uint64_t>(); runs > 0; --runs) group->append(take<Group::Run>());
    return group;
  }

 private:
  std::string_view take_bytes(std::size_t count) {
    if (count > bytes().size())
      fail(ErrorClass::other, "the processes disagree on what they are doing: are all in the same call?");
    const std::string_view front = bytes().substr(0, count);
    taken_ += count;
    return front;
  }

  std::string bytes_;
  std::size_t taken_ = 0;
};

}  // namespace weft
