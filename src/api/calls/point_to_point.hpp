// Sends, receives and probes. MPI_Send, MPI_Isend, MPI_Recv and MPI_Irecv are inline, so that each is
// compiled into its entry point.
#pragma once

#include "api/body.hpp"
#include "api/objects/message.hpp"

namespace weft::api {

// The send modes. A ready send is done as a standard send.
enum class Delivery : std::uint8_t { standard, synchronous, buffered };

// The status is written even if the receive has failed.
inline void finish_receive(State& state, Request& request, UserStatus status) {
  state.progress().wait(request);
  state.progress().note_receive(&request);
  status = request.status;
  request.throw_if_failed();
}

namespace calls {

inline void send(State& state, const Buffer& data, int dest, int tag, CommObject& comm) {
  state.progress().note_transfer(Movement::send, *comm.engine, dest, data.size(), tag);
  state.messenger().send({*comm.engine, dest, tag}, data);
}

inline void isend(State& state, const Buffer& data, int dest, int tag, CommObject& comm, OutRequest request) {
  state.progress().note_transfer(Movement::send, *comm.engine, dest, data.size(), tag);
  request = state.messenger().start_send({*comm.engine, dest, tag}, data,
                                         {.is_cancellable = true, .is_nonblocking = true});
}

inline void recv(State& state, const Buffer& into, int source, int tag, CommObject& comm, UserStatus status) {
  ReceiveRequest request({*comm.engine, source, tag}, into);
  state.messenger().start(request);
  finish_receive(state, request, status);
}

inline void irecv(State& state, const Buffer& into, int source, int tag, CommObject& comm,
                  OutRequest request) {
  request = state.progress().note_receive(
      state.messenger().start_receive({*comm.engine, source, tag}, into, {.is_nonblocking = true}));
}

}  // namespace calls
}  // namespace weft::api
