#include "api/checker.hpp"

#include "api/body.hpp"
#include "api/objects/win.hpp"
#include "coll/collectives.hpp"
#include "comm/bootstrap_collective.hpp"
#include "comm/contexts.hpp"
#include "os/files.hpp"
#include "os/loaded_library.hpp"
#include "watch/watchdog.hpp"

namespace weft::api {
namespace {

// The call's own decoding raises the error later.
template <class Decode>
auto unless_rejected(const Decode& decode) -> decltype(decode()) {
  try {
    return decode();
  } catch (const Error&) {
    return {};
  }
}

// Owns the checker, and passes it what happens in p2p/.
class LoadedChecker final : public Subsystem, Service, TransferObserver {
 public:
  void load(State& state) {
    const std::string path = os::installed_library("libweft_check.so");
    decltype(weft_make_checker)* const make =
        os::LoadedLibrary(path.c_str(), "Weft, and needs libdw").required("weft_make_checker");
    checker_.reset(make(host_.emplace(state)));
    copies_.emplace(state.endpoint(), BufferedSends::unlimited);
    state.checker = checker_.get();
    state.messenger().set_service(MessageKind::check, this);
    state.messenger().observe_transfers(*this);
    state.progress().require_slow_entry();
    // A spawned rank polls while it connects to its parents, and would drop a note that came then.
    if (state.process().parents()) host_->barrier(state.process().world());
  }

 private:
  // The receiver sees only an RTS in on_match. So a message that may be buffered is copied here, and the copy
  // is sent synchronously.
  bool on_send(SendRequest& request) override {
    if (!std::exchange(is_copy_, false)) {
      const std::optional<Checker::SendOrder> order = checker_->on_send(request);
      if (!order) return false;
      request.destination.signature = order->signature;
      if (order->may_buffer && request.mode == SendMode::standard &&
          request.buffer.size() <= request.peer->link.limits.eager)
        return send_copy(request);
    }
    request.mode = SendMode::synchronous;
    return false;
  }

  bool send_copy(SendRequest& request) {
    is_copy_ = true;
    try {
      copies_->send(request.destination, request.buffer);
    } catch (...) {
      is_copy_ = false;
      throw;
    }
    request.complete();
    return true;
  }

  void on_match(const ReceiveRequest& request, Peer& from, const Status& message) noexcept override {
    if (dynamic_cast<const Communicator*>(request.team.get()))
      checker_->on_match(request, from.id(), message);
  }
  void on_message(Peer& from, const Header&, Bytes payload) override {
    checker_->on_note(from.id(), payload);
  }

  std::optional<CheckerHost> host_;
  std::unique_ptr<Checker> checker_;
  std::optional<BufferedSends> copies_;
  bool is_copy_ = false;  // the next send is that of send_copy
};

}  // namespace

void start_checker(State& state) {
  if (!state.checker) state.subsystem<LoadedChecker>().load(state);
}

Handle CheckerHost::handle_at(HandleKind kind, const void* array, Size index) const {
  return Handles(kind, {array, ""})[index].value;
}

Object* CheckerHost::object(HandleKind kind, Handle handle) const { return state.table(kind).find(handle); }

const Datatype* CheckerHost::datatype(Handle handle) const {
  return unless_rejected([&] { return &decode::datatype(state, {handle, ""}); });
}

const Operation* CheckerHost::operation(Handle handle) const {
  return unless_rejected([&] { return &decode::op(state, {handle, ""}); });
}

std::optional<Buffer> CheckerHost::buffer(const void* base, Size count, Handle type) const {
  return unless_rejected([&] {
    return std::optional(decode::data(state, {base, ""}, {count, ""}, {type, ""}));
  });
}

Buffer CheckerHost::locate(const Buffer& buffer) const {
  return unless_rejected([&] { return located(state, buffer.base, buffer.count, *buffer.type); });
}

void CheckerHost::send_note(ProcessId to, Bytes note) const {
  Peers& peers = state.endpoint().peers;
  peers.send(peers.at(to), control(MessageKind::check, {}), note);
}

void CheckerHost::poll() const { state.progress().poll_transports(); }

void CheckerHost::wait_for(Communicator& comm, int rank, FunctionRef<bool()> done) const {
  const Peer& peer = state.endpoint().peers.at(*comm.group, rank);
  state.progress().wait_until(Awaited({Need::Kind::arrival, &comm.collectives(), rank}),
                              [&] { return done() || peer.failure || comm.is_revoked; });
}

void CheckerHost::barrier(const Communicator& comm) const {
  const ContextId context = derive_context(comm.context, ContextPurpose::check);
  BootstrapCollective(comm.endpoint, comm.group, comm.rank, context, "the communicator").barrier();
}

Size CheckerHost::minimum(const Communicator& comm, Size own) const {
  const ContextId context = derive_context(comm.context, ContextPurpose::check, 0);
  const Buffer value{&own, 1, &Datatype::predefined(TypeId::mpi_int64_t)};
  coll::run(*make_ref<CollectiveTeam>(comm.endpoint, comm.group, comm.rank, context),
            coll::Allreduce{coll::in_place, value, OpId::min});
  return own;
}

Size CheckerHost::displacement_unit(WinObject& win, int rank) const {
  return win.engine.epochs().open(rank).info.unit;
}

void CheckerHost::complete_locally(WinObject& win) const { win.engine.epochs().complete_locally(); }

void CheckerHost::end_job(const std::string& message, bool add_place) const {
  if (add_place) state.process().watch().fail_job(message);
  state.process().watch().end_job(1, message);
}

}  // namespace weft::api
