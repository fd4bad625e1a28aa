#include "transport/tcp/connection_thread.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>

#include <cassert>

#include "os/thread.hpp"

namespace weft::tcp {
namespace {

// The longest that a queued message waits after its sender has left MPI. A shorter interval would cost more:
// each wake-up takes the program's core for some microseconds.
constexpr os::Nanoseconds service_interval = 1 * os::millisecond;

os::Descriptor make_event() {
  os::Descriptor event(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (!event) fail_system("cannot make an eventfd");
  return event;
}

void clear_event(const os::Descriptor& event) {
  eventfd_t count = 0;
  ::eventfd_read(event.get(), &count);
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

ConnectionThread::ConnectionThread(std::vector<os::Descriptor> listeners, const ProcessName& self,
                                   TransportContext& context)
    : self_(self),
      context_(context),
      settings_(context.settings()),
      request_event_(make_event()),
      result_event_(make_event()),
      acceptor_(std::move(listeners), self, settings_.tcp_connect_timeout * os::second),
      thread_(os::start_background_thread("tcp", [this] { run(); })) {}

template <class Change>
void ConnectionThread::request(Change change) {
  {
    const std::lock_guard lock(mutex_);
    change(requests_);
  }
  ::eventfd_write(request_event_.get(), 1);
}

ConnectionThread::~ConnectionThread() {
  request([](Requests& requests) { requests.stop = true; });
  thread_.join();
}

SendQueue& ConnectionThread::queue_for(ProcessId peer) {
  const std::lock_guard lock(mutex_);
  return queues_.try_emplace(peer, pipe_).first->second;
}

void ConnectionThread::start_accepting(const HashKey& key) {
  request([&](Requests& requests) { requests.key = key; });
}

void ConnectionThread::connect(ConnectTarget target) {
  request([&](Requests& requests) { requests.connects.push_back(std::move(target)); });
}

void ConnectionThread::watch(SendQueue& queue) {
  request([&](Requests& requests) { requests.queues.push_back(&queue); });
}

void ConnectionThread::forget(ProcessId peer) {
  request([&](Requests& requests) { requests.forgotten.push_back(queues_.extract(peer)); });
}

std::vector<ConnectionThread::ConnectResult> ConnectionThread::take_results() {
  const std::lock_guard lock(mutex_);
  clear_event(result_event_);
  has_results_ = false;
  return std::exchange(results_, {});
}

void ConnectionThread::publish(std::optional<ConnectResult> result) {
  const std::lock_guard lock(mutex_);
  if (result) results_.push_back(std::move(*result));
  if (!has_results_.exchange(true)) ::eventfd_write(result_event_.get(), 1);
}

void ConnectionThread::run() try {
  for (;;) {
    fill_poll_set();
    poll_set_.wait();
    service_queues();
    if (poll_set_.is_ready(request_event_.get()) && !take_requests()) return;
    for (Handshake& incoming : acceptor_.advance(poll_set_)) admit(std::move(incoming));
    advance_connectors();
    if (poll_set_.now() >= next_check_) check_hosts();
  }
} catch (const std::exception&) {
  context_.end_job_for_exception("the TCP connection thread");
}

bool ConnectionThread::take_requests() {
  clear_event(request_event_);
  std::unique_lock lock(mutex_);
  const Requests requests = std::exchange(requests_, {});
  lock.unlock();
  if (requests.key) acceptor_.start(*requests.key);
  for (const ConnectTarget& target : requests.connects)
    if (!peers_.contains(target.peer.process))
      connectors_.try_emplace(target.peer.process, target, self_, settings_, poll_set_.now());
  for (SendQueue* queue : requests.queues) watched_.push_back({queue});
  for (const auto& gone : requests.forgotten) {
    peers_.erase(gone.key());
    std::erase_if(watched_, [&](const WatchedQueue& watched) { return watched.queue == &gone.mapped(); });
  }
  return !requests.stop;
}

void ConnectionThread::fill_poll_set() {
  poll_set_.add(request_event_.get(), POLLIN);
  acceptor_.watch(poll_set_);
  for (const auto& entry : connectors_) entry.second.watch(poll_set_);
  for (const WatchedQueue& watched : watched_) {
    if (watched.awaits_writable && watched.queue->socket() >= 0)
      poll_set_.add(watched.queue->socket(), POLLOUT);
    else
      poll_set_.wake_by(poll_set_.now() + service_interval);
  }
  if (!peers_.empty()) poll_set_.wake_by(next_check_);
}

// Two processes may connect to each other at once. An outgoing connection that is not yet committed gives way
// to the incoming one. If both are committed, both ends keep the one from the lower process id.
void ConnectionThread::admit(Handshake incoming) {
  const ProcessId peer = incoming.peer().process;
  const auto own = connectors_.find(peer);
  const bool outgoing_wins = own != connectors_.end() && own->second.is_committed() && self_.process < peer;
  if (outgoing_wins || peers_.contains(peer) || !incoming.send(Handshake::Phase::accept)) return;
  connectors_.erase(peer);
  establish(std::move(incoming));
}

void ConnectionThread::advance_connectors() {
  for (auto entry = connectors_.begin(); entry != connectors_.end();) {
    auto& [peer, connector] = *entry;
    if (auto connection = connector.advance(poll_set_)) {
      establish(std::move(*connection));
    } else if (connector.has_failed(poll_set_.now())) {
      peers_[peer] = nullptr;
      publish(ConnectResult{.peer = {peer}, .failure = connector.describe_failure()});
    }
    entry = peers_.contains(peer) ? connectors_.erase(entry) : std::next(entry);
  }
}

void ConnectionThread::establish(Handshake connection) {
  assert(!peers_.contains(connection.peer().process));
  const ConnectResult result{connection.peer(), connection.socket.get()};
  SendQueue& queue = queue_for(result.peer.process);
  tune_connection(result.socket, settings_);
  queue.attach(std::move(connection.socket));
  peers_[result.peer.process] = &queue;
  watched_.push_back({&queue});
  publish(result);
}

void ConnectionThread::service_queues() {
  bool freed_space = false;
  for (WatchedQueue& watched : watched_) {
    const int socket = watched.queue->socket();
    if (watched.awaits_writable && socket >= 0 && !poll_set_.is_ready(socket)) continue;
    const SendQueue::Serviced outcome = watched.queue->service();
    freed_space |= outcome.freed_space;
    watched.awaits_writable = outcome.next == SendQueue::Next::when_writable;
    if (outcome.next == SendQueue::Next::done) watched.queue = nullptr;
  }
  std::erase_if(watched_, [](const WatchedQueue& watched) { return !watched.queue; });
  if (freed_space) publish(std::nullopt);
}

void ConnectionThread::check_hosts() {
  const os::Nanoseconds limit = settings_.tcp_host_timeout * os::second;
  for (const auto& entry : peers_)
    if (entry.second) entry.second->check_host(limit);
  next_check_ = poll_set_.now() + std::min(limit / 16, 2 * os::second);
}

}  // namespace weft::tcp
