#include "check/messages.hpp"

#include <algorithm>

#include "api/objects/message.hpp"

namespace weft::check {

void read_data_arguments(Invocation& call, const api::Abi& constants) {
  const Row& row = call.row;
  const bool sends = !row.find("dest") || call.number("dest") != constants.proc_null;
  bool receives = !row.find("source") || call.number("source") != constants.proc_null;
  if (const Parameter* message = row.find("message"))
    receives = static_cast<bool>(call.object<api::MessageObject>(*message).comm);

  for (const Parameter& data : row.parameters) {
    const bool is_read = data.direction != Parameter::Direction::out && sends;
    const bool is_written = data.direction != Parameter::Direction::in && receives;
    if (data.kind != "data" || (!is_read && !is_written)) continue;
    const Buffer buffer = call.buffer(data);
    call.uses(buffer, data.name, is_written);
    if (is_read && row.find("dest"))
      call.sends.push_back({call.object<api::CommObject>(*row.find("comm")).engine.get(), call.number("dest"),
                            call.number("tag"), buffer, call.call});
  }
}

std::optional<api::Checker::SendOrder> Messages::on_send(Invocation& call, const SendRequest& request) {
  const Address& to = request.destination;
  const auto found = std::find_if(call.sends.begin(), call.sends.end(), [&](const IntendedSend& send) {
    return send.team == &to.team && send.rank == to.rank && send.tag == to.tag;
  });
  if (found == call.sends.end()) return std::nullopt;
  const IntendedSend send = *found;
  call.sends.erase(found);
  const bool is_copy = request.buffer.base != send.data.base;  // as MPI_Bsend makes
  return api::Checker::SendOrder{labels_.define_for(request.peer->id(), send.call, *send.data.type),
                                 is_copy || !reporter_.looks_for(Fault::buffering)};
}

void Messages::on_match(const ReceiveRequest& request, ProcessId sender, const Status& message) const {
  const Buffer& into = request.buffer;
  const std::optional<Call> receive = busy_.on_match(into);
  const RemoteCall* send = labels_.find(sender, message.signature);
  if (!send || message.bytes > into.size()) return;  // a message that does not fit is the receive's own error
  const std::optional<Fault> fault =
      send->signature(message.bytes).differs_from(TypeSignature::of(*into.type, message.bytes));
  if (fault && reporter_.looks_for(*fault))
    reporter_.report(
        *fault, receive.value_or(host_.state.progress().trail().recent(0)),
        fmt::format("{} is for {}, but the {} sends {}", receive ? "the receive" : "a receive",
                    amount_words(into.size(), *into.type), send->describe(), send->amount(message.bytes)));
}

}  // namespace weft::check
