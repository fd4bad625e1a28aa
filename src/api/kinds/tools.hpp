// Outputs of the tool information interface, any of which the caller may leave null.
#pragma once

#include "api/kinds/text.hpp"

namespace weft::api {

// An optional output that is an integer or a handle.
class MaybeOut {
 public:
  template <class T>
  explicit MaybeOut(T* pointer) : pointer_(pointer), encoding_{0, 0, sizeof(T)} {}

  explicit operator bool() const { return pointer_ != nullptr; }
  Handle get() const { return pointer_ ? encoding_.read(pointer_) : 0; }
  void operator=(Handle value) const {
    if (pointer_) encoding_.write(pointer_, 0, value);
  }

 private:
  void* pointer_;
  HandleEncoding encoding_;
};

// An optional output string, with `length` as in copy_and_measure().
struct ToolText {
  char* pointer;
  int* length;

  void operator=(std::string_view text) const {
    if (!length) return;
    if (pointer && *length > 0) OutString({pointer, "name"}, *length) = text;
    *length = static_cast<int>(text.size() + 1);
  }
};

}  // namespace weft::api
