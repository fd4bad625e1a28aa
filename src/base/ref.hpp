// Intrusive reference counting. The process lock guards the counts, so a request keeps its datatype and
// communicator alive without an atomic operation.
#pragma once

#include <cassert>
#include <tuple>
#include <utility>

#include "base/pool.hpp"

namespace weft {

class Counted : NonMovable {
 public:
  // Marks a predefined object. Its count never changes, so all processes of a simulation can share it.
  struct Immortal {};

  void retain() const {
    if (references_ != immortal) ++references_;
  }
  // True if that was the last reference.
  bool release() const {
    assert(references_ != 0);
    return references_ != immortal && --references_ == 0;
  }
  bool has_one_reference() const { return references_ == 1; }

 protected:
  Counted() = default;
  explicit constexpr Counted(Immortal) : references_(immortal) {}
  ~Counted() = default;

 private:
  static constexpr std::int64_t immortal = -1;
  mutable std::int64_t references_ = 0;
};

template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(std::nullptr_t) {}
  explicit Ref(T* object) : object_(object) {
    if (object_) object_->retain();
  }
  Ref(const Ref& other) : Ref(other.object_) {}
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  template <class Derived>
  Ref(const Ref<Derived>& other) : Ref(other.get()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  [[gnu::always_inline]] ~Ref() {
    if (object_ && object_->release()) destroy(object_);
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  bool operator==(const Ref&) const = default;

 private:
  [[gnu::noinline]] static void destroy(T* object) { delete object; }

  T* object_ = nullptr;
};

template <class T, class... Args>
Ref<T> make_ref(Args&&... args) {
  if constexpr (std::is_base_of_v<Pooled, T>)  // the first argument has the pool
    return Ref<T>(new (std::get<0>(std::tie(args...)).pool) T(std::forward<Args>(args)...));
  else
    return Ref<T>(new T(std::forward<Args>(args)...));
}

}  // namespace weft
