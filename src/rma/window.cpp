#include "rma/window.hpp"

#include <bit>
#include <cstring>

#include "coll/collectives.hpp"
#include "p2p/endpoint.hpp"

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

// An unlock is not answered, so it may arrive after its window has gone.
void Windows::on_message(Peer& from, const Header& header, Bytes payload) {
  const auto order = std::bit_cast<Order>(header);
  if (Window* window = find(order.window)) window->on_message(from, order, payload);
}

std::byte* Windows::receive_buffer(Peer&, const Header& header, Size size) {
  const auto order = std::bit_cast<Order>(header);
  const Window* window = find(order.window);
  if (!window) return nullptr;
  return order.action == Action::answer ? window->courier_.receive_buffer(static_cast<int>(order.address))
                                        : window->server_.receive_buffer(order, size);
}

void Windows::on_failure(Peer& peer, const Error& why) {
  for (const auto& entry : all_) entry.second->courier_.on_failure(peer, why);
}

Window::Window(Windows& windows, Communicator& parent, Flavor flavor, const Part& own, bool may_leave_gaps)
    : windows_(windows),
      flavor_(flavor),
      communicator_(parent.duplicate()),
      team_(communicator_->collectives()),
      spinlocks_(team_.endpoint),
      memory_(team_, flavor, own, may_leave_gaps),
      server_(team_, memory_, regions_, spinlocks_),
      courier_(team_),
      targets_(team_, flavor, memory_, courier_),
      epochs_(team_, flavor, memory_, targets_, courier_),
      accesses_(team_, flavor, epochs_, courier_, regions_, spinlocks_) {
  if (flavor != Flavor::dynamic) regions_.attach(address_of(own_part().base), own_part().size);
  Endpoint& endpoint = team_.endpoint;
  if (endpoint.settings.rma_thread && team_.size() > 1 && memory_.needs_service())
    endpoint.progress.start_service_thread();
  windows_.add(*this);
  try {
    coll::barrier(team_);
  } catch (...) {
    windows_.remove(*this);
    throw;
  }
}

Window::~Window() { windows_.remove(*this); }

void Window::close() {
  epochs_.quiesce();
  windows_.remove(*this);
  regions_.detach_all();
  memory_.discard();
}

void Window::on_message(Peer& from, const Order& order, Bytes payload) {
  const auto rank = static_cast<int>(order.address);
  if (is_access(order.action)) {
    server_.serve(from, order, payload);
  } else if (order.action == Action::answer) {
    courier_.on_answer(rank, payload);
  } else if (order.action == Action::refusal) {
    Refusal refusal{};
    std::memcpy(&refusal, payload.data(), sizeof refusal);
    courier_.on_refusal(rank, refusal);
  } else {
    epochs_.on_message(from, order);
  }
}

void Window::check_dynamic() const {
  if (flavor_ != Flavor::dynamic)
    fail(ErrorClass::rma_flavor, "the window was not made by MPI_Win_create_dynamic");
}

void Window::attach(void* base, Size size) {
  check_dynamic();
  regions_.attach(address_of(base), size);
}

void Window::detach(const void* base) {
  check_dynamic();
  regions_.detach(address_of(base));
}

Part Window::shared_part(int rank) {
  if (flavor_ == Flavor::dynamic) fail(ErrorClass::rma_flavor, "a dynamic window has no memory to query");
  if (rank == no_process) rank = memory_.first_shared_rank();
  if (rank == team_.rank) return own_part();
  if (!memory_.facts_if_shared(rank)) return {};
  Target& target = targets_.at(rank);
  targets_.learn(target);
  return {target.view.base, target.facts.size, target.facts.unit};
}

}  // namespace weft::rma
