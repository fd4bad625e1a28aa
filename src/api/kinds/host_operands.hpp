// Runs a short collective on host copies of its GPU buffers. That takes one copy in each direction, where the
// algorithm would make one for each block or round, and each takes microseconds.
#pragma once

#include "coll/collectives.hpp"
#include "datatype/host_copy.hpp"
#include "p2p/endpoint.hpp"

namespace weft::api {

class HostOperands {
 public:
  // Points the call at the copies. `ranks` is the number of blocks in a buffer that has one for each rank.
  template <class Collective>
  HostOperands(Collective& call, int ranks) {
    using namespace coll;
    constexpr bool sends_blocks = std::is_same_v<Collective, Scatter> || std::is_same_v<Collective, Alltoall>;
    constexpr bool reduces = requires { call.op; };
    // The block of a peer may be shorter than its place, whose rest must stay as it was.
    loads_result_ = !reduces || call.send.is_in_place();
    replace(call.send, sends_blocks ? ranks : 1, input_);
    // In place, that buffer also holds the input for the other ranks.
    if (std::is_same_v<Collective, ReduceScatter> && call.send.is_in_place()) return;
    replace(call.receive, reduces || std::is_same_v<Collective, Scatter> ? 1 : ranks, result_);
  }

  void load() const {
    if (input_) input_->load();
    if (result_ && loads_result_) result_->load();
  }
  void store() const {
    if (result_) result_->store();
  }

 private:
  static void replace(coll::HeldBuffer& block, int blocks, std::optional<HostCopy>& copy) {
    constexpr Size most_bytes = 256 * KiB;
    if (!block.device || block.type->footprint(block.count * blocks).size > most_bytes) return;
    block = copy.emplace(block.elements(0, block.count * blocks)).buffer().elements(0, block.count);
  }

  std::optional<HostCopy> input_, result_;
  bool loads_result_;
};

// A nonblocking collective on HostOperands. It completes when the result is on the GPU.
class HostOperandsRequest final : public Request, Request::Listener {
 public:
  HostOperandsRequest(std::shared_ptr<const HostOperands> operands, RequestPtr started)
      : operands_(std::move(operands)), collective_(std::move(started)) {
    collective_->is_done() ? on_done(*collective_) : collective_->notify(*this);
  }

  // For the next start of a persistent collective.
  static RequestPtr unwrap(RequestPtr previous) {
    return previous ? std::move(static_cast<HostOperandsRequest&>(*previous).collective_) : nullptr;
  }

 private:
  void describe(WaitRecord& record) const override { collective_->describe(record); }
  bool may_start_work() const override { return false; }
  void on_done(Request& done) override {
    done.forget_listener();
    operands_->store();
    if (done.error()) set_error(*done.error());
    complete();
  }

  const std::shared_ptr<const HostOperands> operands_;
  RequestPtr collective_;
};

}  // namespace weft::api
