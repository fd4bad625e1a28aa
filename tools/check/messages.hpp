// Point-to-point messages. Each send of the program carries a label and is synchronous. So the receiver
// compares the type signatures when it matches the message, before any data has moved, and a program that
// relies on buffering runs into the deadlock detector.
#pragma once

#include "check/busy_buffers.hpp"
#include "check/notes.hpp"

namespace weft::check {

// For any call with parameters of kind `data`, other than a one-sided one: fills in its buffers and its send.
void read_data_arguments(Invocation& call, const api::Abi& constants);

class Messages {
 public:
  Messages(const CheckerHost& host, const Reporter& reporter, Labels& labels, const BusyBuffers& busy)
      : host_(host), reporter_(reporter), labels_(labels), busy_(busy) {}

  std::optional<api::Checker::SendOrder> on_send(Invocation& call, const SendRequest& request);
  void on_match(const ReceiveRequest& request, ProcessId sender, const Status& message) const;

 private:
  const CheckerHost& host_;
  const Reporter& reporter_;
  Labels& labels_;
  const BusyBuffers& busy_;
};

}  // namespace weft::check
