// Steps is the return type of the coroutines in which algorithms are written. Such a coroutine starts when it
// is awaited, and its frame comes from the pool.
//
// GCC 12 miscompiles temporaries with destructors inside a co_await, and a co_await inside a larger
// expression. So co_await is always a whole statement, and its arguments are named or plain values.
#pragma once

#include <coroutine>
#include <utility>

#include "base/pool.hpp"

namespace weft::coll {

class [[nodiscard]] Steps {
 public:
  struct promise_type {
    // The first parameter of the coroutine is its Context.
    template <class First, class... Rest>
    [[gnu::always_inline]] static void* operator new(std::size_t size, const First& context, const Rest&...) {
      return context.pool().allocate(size);
    }
    static void operator delete(void* frame) { Pool::release(frame); }

    Steps get_return_object() { return Steps(std::coroutine_handle<promise_type>::from_promise(*this)); }
    static std::suspend_always initial_suspend() noexcept { return {}; }
    static std::suspend_always final_suspend() noexcept { return {}; }
    static void return_void() {}
    static void unhandled_exception() { throw; }

    Steps* awaited = nullptr;
  };
  using Handle = std::coroutine_handle<promise_type>;

  // Steps that are done at once.
  Steps() = default;
  Steps(Steps&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Steps& operator=(Steps&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Steps() {
    if (handle_) handle_.destroy();
  }

  // Runs until the innermost coroutine has to wait for messages, and returns true if it ran to the end
  // instead. An exception passes to the caller, and leaves the frames and their buffers in place.
  bool advance();

  bool await_ready() const { return !handle_; }
  void await_suspend(Handle caller) { caller.promise().awaited = this; }
  static void await_resume() {}

 private:
  explicit Steps(Handle handle) : handle_(handle) {}

  Handle handle_;
};

}  // namespace weft::coll
