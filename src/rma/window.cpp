#include "rma/window.hpp"

#include "comm/recovery/recovery.hpp"

namespace weft::rma {

void Windows::add(Window& window) {
  window.team_.endpoint.messenger.set_service(MessageKind::window, this);
  all_.emplace(window.team_.context, &window);
}

void Windows::remove(Window& window) {
  all_.erase(window.team_.context);
  recent_ = nullptr;
}

Window* Windows::find(ContextId context) {
  if (recent_ && recent_->team_.context == context) return recent_;
  const auto found = all_.find(context);
  return found == all_.end() ? nullptr : recent_ = found->second;
}

// Unlocks, acks and the arbiter's messages may arrive after their window has been freed.
void Windows::on_message(Peer& from, const Header& raw, Bytes payload) {
  const auto header = std::bit_cast<RmaHeader>(raw);
  if (Window* window = find(header.window)) window->on_message(from, header, payload);
}

std::byte* Windows::receive_buffer(Peer&, const Header& raw, Size size) {
  const auto header = std::bit_cast<RmaHeader>(raw);
  const Window* window = find(header.window);
  if (!window) return nullptr;
  return header.action == Action::reply
             ? window->origin_engine_.receive_buffer(static_cast<int>(header.address))
             : window->target_engine_.receive_buffer(header, size);
}

void Windows::on_failure(Peer& peer, const Error& why) {
  for (const auto& entry : all_) entry.second->origin_engine_.on_failure(peer, why);
}

CommunicatorRef Window::communicator_from(Communicator& parent) {
  CommunicatorRef own = parent.duplicate();
  const bool is_revoked_with_parent = parent.endpoint.identity.tolerates_faults;
  own->collectives().scope =
      own->scope = {is_revoked_with_parent ? parent.context : own->context, own->group};
  return own;
}

// Other ranks may have their windows although this one fails. They will then need its vote in close().
Window::Window(Windows& windows, const CommunicatorRef& comm, Flavor flavor, const Part& own,
               bool may_leave_gaps) try
    : windows_(windows),
      communicator_(comm),
      team_(communicator_->collectives()),
      spinlocks_(team_.endpoint),
      memory_(team_, flavor, own, may_leave_gaps),
      target_engine_(team_, memory_, regions_, spinlocks_),
      origin_engine_(team_),
      targets_(team_, memory_, origin_engine_),
      epochs_(team_, memory_, targets_, origin_engine_),
      accesses_(team_, flavor, epochs_, origin_engine_, regions_, spinlocks_) {
  if (flavor != Flavor::dynamic) regions_.attach(address_of(own_part().base), own_part().size, own.device);
  Endpoint& endpoint = team_.endpoint;
  if (endpoint.settings.rma_thread && team_.size() > 1 && memory_.needs_service())
    server_.emplace(endpoint.progress_thread);
  windows_.add(*this);
  try {
    memory_.publish(regions_);
  } catch (...) {
    windows_.remove(*this);
    regions_.detach_all();
    throw;
  }
} catch (const Error& error) {
  if (error.is_recoverable()) Request::abandon(comm->endpoint.recovery->agree(*comm, 0, nullptr));
}

Window::~Window() { windows_.remove(*this); }

// The memory is in use until all living ranks are here. If a failure ends the barrier, an agreement shows
// that.
void Window::close() {
  Endpoint& endpoint = team_.endpoint;
  origin_engine_.wait_for_late_replies();
  accesses_.unmap_gpus();
  try {
    epochs_.quiesce();
    if (endpoint.identity.tolerates_faults) endpoint.recovery->skip_agreement(*communicator_);
  } catch (const Error& error) {
    if (!error.is_recoverable()) throw;
    endpoint.progress.wait(*endpoint.recovery->agree(*communicator_, 0, [](const Vote&) {}));
  }
  windows_.remove(*this);
  regions_.detach_all();
  memory_.discard();
}

void Window::on_message(Peer& from, const RmaHeader& header, Bytes payload) {
  const auto rank = static_cast<int>(header.address);
  if (is_access(header.action)) {
    target_engine_.serve(from, header, payload);
  } else if (header.action == Action::reply) {
    origin_engine_.on_reply(rank, payload, header.is_from_progress_thread);
  } else if (header.action == Action::ack) {
    origin_engine_.on_ack(rank, header.is_from_progress_thread);
  } else if (header.action == Action::range_error) {
    origin_engine_.on_range_error(rank, load_unaligned<RangeError>(payload.data()));
  } else {
    epochs_.on_message(from, header);
  }
}

void Window::check_dynamic() const {
  if (flavor() != Flavor::dynamic)
    fail(ErrorClass::rma_flavor, "the window was not made by MPI_Win_create_dynamic");
}

void Window::attach(const Buffer& memory) {
  check_dynamic();
  regions_.attach(memory.address(), memory.size(), memory.device);
}

void Window::detach(const void* base) {
  check_dynamic();
  regions_.detach(address_of(base));
}

Part Window::shared_part(int rank) {
  if (flavor() == Flavor::dynamic) fail(ErrorClass::rma_flavor, "a dynamic window has no memory to query");
  if (rank == no_process) rank = memory_.first_shared_rank();
  if (rank == team_.rank) return own_part();
  if (!memory_.info_if_shared(rank)) return {};
  Target& target = targets_.at(rank);
  targets_.locate(target);
  return {target.view.base, target.info.size, target.info.unit};
}

}  // namespace weft::rma
