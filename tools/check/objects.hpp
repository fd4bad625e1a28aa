// The requests and the other objects that the program has made, with the calls that made them.
#pragma once

#include <map>
#include <unordered_map>

#include "check/busy_buffers.hpp"

namespace weft::check {

class Objects {
 public:
  Objects(const CheckerHost& host, const Reporter& reporter, BusyBuffers& busy)
      : host_(host), reporter_(reporter), busy_(busy) {}

  // Reads the requests that are given to a call, and holds the buffers of those that it starts.
  void before(Invocation& call);
  // Checks and releases the buffers of the requests that the call has completed, even if it has failed.
  void release_completed(const Invocation& call);
  // Records what a call has made. A request takes the buffers in `held`.
  void add_new(Invocation& call, BusyBuffers::Held& held);

  // For MPI_Finalize, before anything polls: the buffer of a forgotten request has often been freed.
  void check_all_complete() const;
  // Collective. The lowest rank that has not freed all lists what is left. The program runs to its end, so
  // that its output is whole, and that rank then exits with status 1.
  void report_leaks() const;

 private:
  struct Request {
    Call call;
    BusyBuffers::Held held;
    bool receives;
    // For each start of a persistent request.
    std::vector<BufferArgument> buffers = {};
    std::vector<IntendedSend> sends = {};
    TypeRef send_type = nullptr;
  };

  struct Leak {
    Call call;
    Size count = 0;
  };
  // By the fault, the kind of object and the call site. Requests that are not complete come first.
  using Leaks = std::map<std::tuple<Fault, std::string_view, const void*>, Leak>;

  Leaks find_leaks() const;
  std::string words_for(const Leaks& leaks) const;

  const CheckerHost& host_;
  const Reporter& reporter_;
  BusyBuffers& busy_;
  std::unordered_map<Handle, Request> requests_;
  // An entry stays when its object is freed, until the handle is used again.
  std::map<std::pair<HandleKind, Handle>, Call> others_;
};

}  // namespace weft::check
