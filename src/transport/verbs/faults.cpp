#include "transport/verbs/faults.hpp"

namespace weft::verbs {
namespace {

using Cause = Fault::Cause;

Fault explain(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_WR_FLUSH_ERR: return {Cause::flushed, "flushed: the connection had already stopped"};
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RESP_TIMEOUT_ERR:
      return {Cause::no_answer, "retries ran out: the other adapter did not answer"};
    case IBV_WC_RNR_RETRY_EXC_ERR: return {Cause::no_answer, "the receiver had no buffer ready"};
    case IBV_WC_LOC_LEN_ERR: return {Cause::adapter, "the data was longer than its buffer"};
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_LOC_ACCESS_ERR: return {Cause::access, "the local memory is not registered for this"};
    case IBV_WC_REM_ACCESS_ERR: return {Cause::access, "the remote memory is not registered for this"};
    case IBV_WC_REM_INV_REQ_ERR: return {Cause::adapter, "the other adapter refused the request"};
    case IBV_WC_REM_OP_ERR: return {Cause::adapter, "the other adapter could not carry the request out"};
    case IBV_WC_BAD_RESP_ERR: return {Cause::adapter, "the other adapter's answer made no sense"};
    default: return {Cause::adapter, "an error inside the adapter"};
  }
}

Fault explain(ibv_event_type event) {
  switch (event) {
    case IBV_EVENT_PORT_ERR: return {Cause::port_down, "the port went down"};
    case IBV_EVENT_QP_ACCESS_ERR: return {Cause::access, "the peer asked for memory that is not registered"};
    case IBV_EVENT_QP_REQ_ERR: return {Cause::adapter, "the peer sent an invalid request"};
    case IBV_EVENT_QP_FATAL: return {Cause::adapter, "the adapter stopped the connection"};
    case IBV_EVENT_CQ_ERR: return {Cause::adapter, "the completion queue failed"};
    case IBV_EVENT_SRQ_ERR: return {Cause::adapter, "the shared receive queue failed"};
    default: return {Cause::adapter, "the adapter failed"};
  }
}

std::string advice(std::string_view likely, std::string_view remedy) {
  return fmt::format("  Likely cause: {}.\n  Try: {}.", likely, remedy);
}

}  // namespace

Fault Fault::of_completion(const ibv_wc& completion, std::string_view work) {
  const Fault explanation = explain(completion.status);
  const std::string vendor =
      completion.vendor_err ? fmt::format("; vendor code {:#x}", completion.vendor_err) : "";
  return {explanation.cause, fmt::format("{} ended with status {} ({}{})", work,
                                         static_cast<int>(completion.status), explanation.text, vendor)};
}

Fault Fault::of_event(ibv_event_type event) {
  const Fault explanation = explain(event);
  return {explanation.cause, fmt::format("{} (event {})", explanation.text, static_cast<int>(event))};
}

Fault Fault::decode(std::string_view bytes) {
  if (bytes.empty()) return {};
  return {static_cast<Cause>(bytes[0]), std::string(bytes.substr(1))};
}

std::string advice_for(Fault::Cause cause) {
  switch (cause) {
    case Cause::large_packets:
      return advice("small packets pass, but the path loses larger ones even at the lowest MTU",
                    "check the MTU and the error counters of the switch ports between these hosts");
    case Cause::port_down:
      return advice("a cable is loose, or the port or its switch port was turned off",
                    "`weft info` or `ibv_devinfo` on that host shows the state of the port");
    case Cause::access:
      return advice("memory was freed or protected while a transfer still used it",
                    "check that buffers and windows outlive the operations on them");
    case Cause::adapter:
      return advice("a fault in the adapter, its firmware or its driver", "`dmesg` on both hosts");
    case Cause::resources:
      return advice("too little locked memory, or the adapter has run out of queues",
                    "raise `ulimit -l` on every node, and leave WEFT_VERBS_SRQ on");
    default:
      return advice("a cable, a switch or a route between these ports is losing packets",
                    "`weft doctor` on the two hosts; on a congested fabric, a higher WEFT_VERBS_TIMEOUT");
  }
}

}  // namespace weft::verbs
