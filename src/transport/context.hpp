// The interface through which tcp, verbs and ofi reach the process that opened them.
#pragma once

#include "bootstrap/bootstrap.hpp"
#include "transport/transport.hpp"

namespace weft {

// What a network transport gets from the process. It outlives the transport.
class TransportContext : public Directory {
 public:
  virtual const Settings& settings() const = 0;
  virtual const Identity& identity() const = 0;
  virtual os::Scheduler& scheduler() = 0;

  // The secret by which the processes of `job` admit a connection. It is known for this job and for connected
  // ones, but not yet while the transport is being opened.
  virtual std::optional<std::string> secret_of(JobId job) = 0;

  // Called in a `catch` where an exception has cut a transport's work short, perhaps on the transport's own
  // thread. Messages may be lost or half sent by then, so the job ends with the exception's message.
  [[noreturn]] void end_job_for_exception(std::string_view part) {
    abort_job(part);
    throw;
  }

  // Ends the job. A context without one, as in a test or `weft doctor`, returns, and the exception goes on.
  virtual void abort_job(std::string_view /*part*/) {}

 protected:
  ~TransportContext() = default;
};

}  // namespace weft
