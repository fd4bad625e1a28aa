#include "api/calls/point_to_point.hpp"

#include "api/calls/helpers.hpp"

namespace weft::api::calls {
namespace {

constexpr Status status_of_no_process{.source = no_process};

RequestPtr start_in_mode(State& state, Delivery mode, const Buffer& data, int dest, int tag, CommObject& comm,
                         bool is_nonblocking = true) {
  const Address to{*comm.engine, dest, tag};
  state.progress().note_transfer(Movement::send, to.team, dest, data.size(), tag);
  if (mode != Delivery::buffered)
    return state.messenger().start_send(
        to, data, mode == Delivery::standard ? SendMode::standard : SendMode::synchronous,
        {.is_cancellable = is_nonblocking, .is_nonblocking = is_nonblocking});
  state.endpoint().failures.throw_if_any(to.team, dest);
  if (dest != no_process) buffered_sends_of(state, comm).send(to, data);
  return nullptr;
}

// A send and a receive as one request. Its status is that of the receive.
class SendReceive final : public Request, Request::Listener {
 public:
  // Sends a packed copy of the data if the receive is to overwrite it.
  SendReceive(Messenger& messenger, const Address& to, const Buffer& data, bool is_overwritten,
              const Address& from, const Buffer& into, bool is_nonblocking = true)
      : progress_(to.team.endpoint.progress) {
    Buffer outgoing = data;
    if (is_overwritten && to.rank != no_process && from.rank != no_process) {
      packed_.reset(new std::byte[data.size()]);
      outgoing = Buffer::of_bytes(packed_.get(), data.size());
      copy(data, outgoing, data.size());
    }
    progress_.note_transfer(Movement::send, to.team, to.rank, data.size(), to.tag);
    send_ = messenger.start_send(to, outgoing, {.is_nonblocking = is_nonblocking});
    receive_ = messenger.start_receive(from, into);
    if (send_ && !send_->is_done()) send_->notify(*this);
    if (!receive_->is_done()) receive_->notify(*this);
    on_done(send_ && send_->error() ? *send_ : *receive_);
  }
  ~SendReceive() override {
    if (send_) send_->forget_listener();
    receive_->forget_listener();
  }

  void describe(WaitRecord& record) const override {
    if (!receive_->is_done()) receive_->describe(record);
    if (send_ && !send_->is_done()) send_->describe(record);
  }

  // Cancelling must not undo only one half, so the receive is cancelled only if the send is complete.
  void cancel() override {
    if (!send_ || send_->is_done()) receive_->cancel();
  }

 private:
  // After a death, the other half might wait for this rank's recovery.
  void on_done(Request& half) override {
    Request* other = &half == receive_.get() ? send_.get() : receive_.get();
    const bool gives_up = half.error() && half.error()->is_recoverable() && other && !other->is_done();
    gives_up ? other->cancel() : complete_if_both_done();
  }

  void complete_if_both_done() {
    if (!receive_->is_done() || (send_ && !send_->is_done())) return;
    status = progress_.note_receive(receive_.get())->status;
    if (receive_->error()) set_error(*receive_->error());
    if (send_ && send_->error()) set_error(*send_->error());
    complete();
  }

  Progress& progress_;
  std::unique_ptr<std::byte[]> packed_;
  RequestPtr send_, receive_;
};

// `found` is null for MPI_PROC_NULL.
void report_probe(const Message* found, UserStatus status) {
  status = found ? found->status() : status_of_no_process;
}

void claim_probed(State& state, Message* found, CommObject& comm, Out<MessageObject> message,
                  UserStatus status) {
  report_probe(found, status);
  if (!found) return message.write(abi.message_no_proc);
  const auto object = make_ref<MessageObject>();
  object->comm = Ref(&comm);
  message = object;  // before the claim, because it can run out of memory
  object->message = state.messenger().claim(*found);
}

Message* wait_for_message(State& state, int source, int tag, CommObject& comm) {
  return source == no_process ? nullptr : &state.messenger().probe({*comm.engine, source, tag});
}

Message* poll_for_message(State& state, int source, int tag, CommObject& comm, int& found) {
  Message* message =
      source == no_process ? nullptr : state.messenger().try_probe({*comm.engine, source, tag});
  found = message || source == no_process;
  return message;
}

RequestPtr start_matched_receive(State& state, const Buffer& into, const InOut<MessageObject>& message) {
  RequestPtr request = message->comm ? state.messenger().start_receive(*message->comm->engine,
                                                                       std::move(message->message), into)
                                     : completed_request(state, status_of_no_process);
  message.free();
  return request;
}

}  // namespace

void send_in_mode(State& state, Delivery mode, const Buffer& data, int dest, int tag, CommObject& comm) {
  const RequestPtr request = start_in_mode(state, mode, data, dest, tag, comm, /*is_nonblocking=*/false);
  if (!request) return;
  state.progress().wait(*request);
  request->throw_if_failed();
}

void isend_in_mode(State& state, Delivery mode, const Buffer& data, int dest, int tag, CommObject& comm,
                   OutRequest request) {
  request = start_in_mode(state, mode, data, dest, tag, comm);
}

// The lambdas may refer to `comm`, because the request's slot keeps it alive.
void send_init(State& state, Delivery mode, const Buffer& data, int dest, int tag, CommObject& comm,
               OutRequest request) {
  request.on_each_start([=, &state, &comm, kept = TypeRef(data.type)](RequestPtr) {
    return start_in_mode(state, mode, data, dest, tag, comm);
  });
}

void recv_init(State& state, const Buffer& into, int source, int tag, CommObject& comm, OutRequest request) {
  const auto start = [=, &state, &comm, kept = TypeRef(into.type)](RequestPtr previous) {
    if (!previous)
      return state.progress().note_receive(
          state.messenger().start_receive({*comm.engine, source, tag}, into, {.is_nonblocking = true}));
    auto& receive = static_cast<ReceiveRequest&>(*previous);
    receive.reopen();
    state.messenger().start(receive);
    return state.progress().note_receive(std::move(previous));
  };
  request.on_each_start(start, /*is_receive=*/true);
}

void sendrecv(State& state, const Buffer& data, int dest, int send_tag, const Buffer& into, int source,
              int receive_tag, CommObject& comm, UserStatus status) {
  state.progress().note_transfer(Movement::send, *comm.engine, dest, data.size(), send_tag);
  const RequestPtr sending = state.messenger().start_send({*comm.engine, dest, send_tag}, data);
  ReceiveRequest receiving({*comm.engine, source, receive_tag}, into);
  state.messenger().start(receiving);
  if (sending) {
    const auto has_lost_source = [&] { return receiving.error() && receiving.error()->is_recoverable(); };
    state.progress().wait_until(*sending, [&] { return sending->is_done() || has_lost_source(); });
    if (!sending->is_done()) sending->cancel();
    state.progress().wait(*sending);
    if (sending->error()) receiving.cancel();
  }
  finish_receive(state, receiving, status);
  if (sending) sending->throw_if_failed();
}

void isendrecv(State& state, const Buffer& data, int dest, int send_tag, const Buffer& into, int source,
               int receive_tag, CommObject& comm, OutRequest request) {
  request = RequestPtr(new (state.endpoint().pool)
                           SendReceive(state.messenger(), {*comm.engine, dest, send_tag}, data, false,
                                       {*comm.engine, source, receive_tag}, into));
}

void sendrecv_replace(State& state, const Buffer& both, int dest, int send_tag, int source, int receive_tag,
                      CommObject& comm, UserStatus status) {
  SendReceive exchange(state.messenger(), {*comm.engine, dest, send_tag}, both, true,
                       {*comm.engine, source, receive_tag}, both, /*is_nonblocking=*/false);
  finish_receive(state, exchange, status);
}

void isendrecv_replace(State& state, const Buffer& both, int dest, int send_tag, int source, int receive_tag,
                       CommObject& comm, OutRequest request) {
  request = RequestPtr(new (state.endpoint().pool)
                           SendReceive(state.messenger(), {*comm.engine, dest, send_tag}, both, true,
                                       {*comm.engine, source, receive_tag}, both));
}

void probe(State& state, int source, int tag, CommObject& comm, UserStatus status) {
  report_probe(wait_for_message(state, source, tag, comm), status);
}

void iprobe(State& state, int source, int tag, CommObject& comm, int& found, UserStatus status) {
  const Message* message = poll_for_message(state, source, tag, comm, found);
  if (found) report_probe(message, status);
}

void mprobe(State& state, int source, int tag, CommObject& comm, Out<MessageObject> message,
            UserStatus status) {
  claim_probed(state, wait_for_message(state, source, tag, comm), comm, message, status);
}

void improbe(State& state, int source, int tag, CommObject& comm, int& found, Out<MessageObject> message,
             UserStatus status) {
  Message* probed = poll_for_message(state, source, tag, comm, found);
  if (found) claim_probed(state, probed, comm, message, status);
}

void mrecv(State& state, const Buffer& into, const InOut<MessageObject>& message, UserStatus status) {
  const auto receive = [&] { finish_receive(state, *start_matched_receive(state, into, message), status); };
  if (message->comm)
    with_errhandler_of(*message->comm, receive);
  else
    receive();
}

void imrecv(State& state, const Buffer& into, const InOut<MessageObject>& message, OutRequest request) {
  request.set_owner(message->comm.get());
  request = state.progress().note_receive(start_matched_receive(state, into, message));
}

}  // namespace weft::api::calls
