// Outputs of the tool information interface, any of which the caller may leave null.
#pragma once

#include <string_view>

#include "api/kinds/text.hpp"

namespace weft::api {

// An integer or a handle.
class MaybeOut {
 public:
  template <class T>
  explicit MaybeOut(T* place) : place_(place), encoding_{0, 0, sizeof(T)} {}

  explicit operator bool() const { return place_ != nullptr; }
  Handle get() const { return place_ ? encoding_.read(place_) : 0; }
  void operator=(Handle value) const {
    if (place_) encoding_.write(place_, 0, value);
  }

 private:
  void* place_;
  HandleEncoding encoding_;
};

// `length` comes in as the capacity, and goes out as the capacity that the whole text needs.
struct ToolText {
  char* place;
  int* length;

  void operator=(std::string_view text) const {
    if (!length) return;
    if (place && *length > 0) OutString({place, "name"}, *length) = text;
    *length = static_cast<int>(text.size() + 1);
  }
};

}  // namespace weft::api
