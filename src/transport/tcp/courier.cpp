#include "transport/tcp/courier.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "os/socket.hpp"
#include "os/thread.hpp"

namespace weft::tcp {
namespace {

// The longest that a message waits when its sender has left MPI. Each round takes the core from the
// program for some microseconds.
constexpr os::Nanoseconds round_interval = 1 * os::millisecond;

os::Descriptor make_bell() {
  os::Descriptor bell(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (!bell) fail_system("cannot make an eventfd");
  return bell;
}

void silence(const os::Descriptor& bell) {
  eventfd_t rings = 0;
  ::eventfd_read(bell.get(), &rings);
}

void tune_connection(int socket, const Settings& settings) {
  os::keep_alive(socket, static_cast<int>(settings.tcp_host_timeout));
  os::set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
  // A receiver whose buffer is full would otherwise be probed as seldom as every 2 minutes.
  constexpr int longest_retry_option = 44;  // TCP_RTO_MAX_MS, since Linux 6.15
  const Size seconds = std::clamp<Size>(settings.tcp_host_timeout / 6, 1, 120);
  os::set_option(socket, IPPROTO_TCP, longest_retry_option, static_cast<int>(seconds * 1000));
  // The loopback has no congestion to control, and a default that paces, such as BBR, only slows it.
  constexpr std::string_view plain = "reno";
  if (const auto remote = os::remote_endpoint(socket); remote && remote->address == os::IpAddress::loopback())
    ::setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, plain.data(), plain.size());
}

}  // namespace

Courier::Courier(std::vector<os::Descriptor> listeners, const Introduction& self, TransportContext& context)
    : self_(self),
      context_(context),
      settings_(context.settings()),
      order_bell_(make_bell()),
      news_bell_(make_bell()),
      door_(std::move(listeners), self, settings_.tcp_connect_timeout * os::second),
      thread_(os::start_background_thread("tcp", [this] { run(); })) {}

template <class Change>
void Courier::order(Change change) {
  {
    const std::lock_guard lock(mutex_);
    change(orders_);
  }
  ::eventfd_write(order_bell_.get(), 1);
}

Courier::~Courier() {
  order([](Orders& orders) { orders.stop = true; });
  thread_.join();
}

Outbox& Courier::outbox_for(ProcessId peer) {
  const std::lock_guard lock(mutex_);
  return outboxes_.try_emplace(peer, pipe_).first->second;
}

void Courier::open_door(const HashKey& key) {
  order([&](Orders& orders) { orders.key = key; });
}

void Courier::call(Route route) {
  order([&](Orders& orders) { orders.calls.push_back(std::move(route)); });
}

void Courier::attend(Outbox& outbox) {
  order([&](Orders& orders) { orders.outboxes.push_back(&outbox); });
}

std::vector<Courier::News> Courier::take_news() {
  const std::lock_guard lock(mutex_);
  silence(news_bell_);
  has_news_ = false;
  return std::exchange(news_, {});
}

void Courier::announce(std::optional<News> news) {
  const std::lock_guard lock(mutex_);
  if (news) news_.push_back(std::move(*news));
  if (!has_news_.exchange(true)) ::eventfd_write(news_bell_.get(), 1);
}

void Courier::run() try {
  for (;;) {
    fill_watchlist();
    list_.wait();
    visit_outboxes();
    if (list_.is_ready(order_bell_.get()) && !take_orders()) return;
    for (Handshake& caller : door_.advance(list_)) admit(std::move(caller));
    advance_dials();
    if (list_.now() >= next_check_) check_hosts();
  }
} catch (const std::exception&) {
  context_.end_job_for_exception("the TCP connection thread");
}

bool Courier::take_orders() {
  silence(order_bell_);
  std::unique_lock lock(mutex_);
  const Orders orders = std::exchange(orders_, {});
  lock.unlock();
  if (orders.key) door_.open(*orders.key);
  for (const Route& route : orders.calls)
    if (!settled_.contains(route.peer.process))
      dials_.try_emplace(route.peer.process, route, self_, settings_, list_.now());
  for (Outbox* outbox : orders.outboxes) rounds_.push_back({outbox});
  return !orders.stop;
}

void Courier::fill_watchlist() {
  list_.add(order_bell_.get(), POLLIN);
  door_.watch(list_);
  for (const auto& entry : dials_) entry.second.watch(list_);
  for (const Round& round : rounds_) {
    if (round.awaits_room && round.outbox->socket() >= 0)
      list_.add(round.outbox->socket(), POLLOUT);
    else
      list_.wake_by(list_.now() + round_interval);
  }
  if (!settled_.empty()) list_.wake_by(next_check_);
}

// When two processes call each other, a call that has not been committed yields. If both have been, both
// ends see that, and keep the call of the lower process.
void Courier::admit(Handshake caller) {
  const ProcessId peer = caller.peer().process;
  const auto own = dials_.find(peer);
  const bool own_wins = own != dials_.end() && own->second.is_committed() && self_.process < peer;
  if (own_wins || settled_.contains(peer) || !caller.say(Handshake::Step::welcome)) return;
  dials_.erase(peer);
  establish(std::move(caller));
}

void Courier::advance_dials() {
  for (auto entry = dials_.begin(); entry != dials_.end();) {
    auto& [peer, dial] = *entry;
    if (auto connection = dial.advance(list_)) {
      establish(std::move(*connection));
    } else if (dial.has_failed(list_.now())) {
      settled_[peer] = nullptr;
      announce(News{.peer = {peer}, .failure = dial.story()});
    }
    entry = settled_.contains(peer) ? dials_.erase(entry) : std::next(entry);
  }
}

void Courier::establish(Handshake connection) {
  const News news{connection.peer(), connection.socket.get()};
  Outbox& outbox = outbox_for(news.peer.process);
  tune_connection(news.socket, settings_);
  outbox.attach(std::move(connection.socket));
  settled_[news.peer.process] = &outbox;
  rounds_.push_back({&outbox});
  announce(news);
}

void Courier::visit_outboxes() {
  bool made_room = false;
  for (Round& round : rounds_) {
    const int socket = round.outbox->socket();
    if (round.awaits_room && socket >= 0 && !list_.is_ready(socket)) continue;
    const Outbox::Visit visit = round.outbox->visit();
    made_room |= visit.made_room;
    round.awaits_room = visit.next == Outbox::Errand::await_room;
    if (visit.next == Outbox::Errand::done) round.outbox = nullptr;
  }
  std::erase_if(rounds_, [](const Round& round) { return !round.outbox; });
  if (made_room) announce(std::nullopt);
}

void Courier::check_hosts() {
  const os::Nanoseconds limit = settings_.tcp_host_timeout * os::second;
  for (const auto& entry : settled_)
    if (entry.second) entry.second->check_host(limit);
  next_check_ = list_.now() + std::min(limit / 16, 2 * os::second);
}

}  // namespace weft::tcp
