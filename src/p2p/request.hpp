// The base of every nonblocking operation: a send, a receive, a collective, a file access.
#pragma once

#include <memory>

#include "base/error.hpp"
#include "base/pool.hpp"
#include "p2p/wait_record.hpp"

namespace weft {

struct Status {
  int source = any_source;
  int tag = any_tag;
  Size bytes = 0;
  std::uint32_t signature = 0;  // from the sender's Address; collectives use it to detect mismatches
  bool cancelled = false;
};

// A constant, for when there is no memory to make or copy an Error.
const Error& out_of_memory() noexcept;

struct DeleteError {
  void operator()(const Error* error) const noexcept;
};
using ErrorPtr = std::unique_ptr<const Error, DeleteError>;
// Points to out_of_memory() if the copy fails.
ErrorPtr copy_of(const Error& error) noexcept;

class Request : public Pooled, public Waitable, NonMovable {
 public:
  class Listener {
   public:
    // Called inside a poll, so it may only record the fact or schedule a Task. It may delete the request.
    virtual void on_done(Request& request) = 0;
    virtual bool may_start_work() const { return true; }

   protected:
    ~Listener() = default;
  };

  virtual ~Request() = default;

  bool is_done() const { return phase_ == Phase::done; }
  // True if a wait for it may end: it is done, or is a wildcard receive that a death has interrupted.
  bool has_result() const { return phase_ != Phase::pending; }
  bool has_succeeded() const { return is_done() && !error_; }
  // Null unless the request has failed. It is then done, or soon will be.
  const Error* error() const { return error_.get(); }
  void throw_if_failed() const {
    if (error_) throw Error(*error_);
  }

  // Tries to cancel. Once the request is done, status.cancelled tells whether that worked.
  virtual void cancel() {}

  // Sets the listener of a request that is not done yet.
  void notify(Listener& listener) { listener_ = &listener; }
  void forget_listener() { listener_ = nullptr; }
  // True if completing the request may start further work without a call from the program.
  bool has_listener() const { return listener_ && listener_->may_start_work(); }

  // Takes over a request that nobody will wait for, and deletes it once it is done.
  static void abandon(std::unique_ptr<Request> request);

  // The listener may delete the request, so the caller must not touch it afterwards.
  void complete() {
    phase_ = Phase::done;
    if (listener_) listener_->on_done(*this);
  }
  // Keeps the first error; the request still has to be completed.
  void set_error(const Error& error) noexcept;
  void set_interrupted(bool is_interrupted) { phase_ = is_interrupted ? Phase::interrupted : Phase::pending; }
  void clear_error() { error_ = nullptr; }
  // Makes a request that is done pending again, for the next start of a persistent request.
  void reopen() {
    phase_ = Phase::pending;
    error_ = nullptr;
    status = {};
  }

  Status status;

 private:
  enum class Phase : std::uint8_t { pending, interrupted, done };

  Phase phase_ = Phase::pending;
  Listener* listener_ = nullptr;
  ErrorPtr error_;
};

// Made with `new (endpoint.pool) T(...)`. One that is dropped while pending must free its buffers first.
using RequestPtr = std::unique_ptr<Request>;

}  // namespace weft
