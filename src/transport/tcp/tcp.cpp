#include "transport/tcp/tcp.hpp"

#include <sys/epoll.h>

#include <map>

#include "transport/tcp/link.hpp"

namespace weft::tcp {

os::Descriptor make_epoll() {
  os::Descriptor epoll(::epoll_create1(EPOLL_CLOEXEC));
  if (!epoll) fail_system("cannot make an epoll instance");
  return epoll;
}

// Finds the connections that have something to read.
//
// A link that alone has delivered the last few reads is "hot": it is read directly and kept out of epoll.
// That saves a system call for each of its messages, and the kernel's wake-up work as each arrives.
class Readers {
 public:
  void add(TcpLink& link);
  bool empty() const { return !hot_ && watched_ == 0; }
  bool read(Sink& sink);
  void prepare_to_sleep(Wakeup& wakeup);
  void woke() { set_asleep(false); }

 private:
  bool read_watched(Sink& sink);
  void remove(int socket);
  void note_read(TcpLink& link);
  void set_asleep(bool is_asleep);

  os::Descriptor epoll_ = make_epoll();
  int watched_ = 0;
  TcpLink* hot_ = nullptr;
  TcpLink* candidate_ = nullptr;
  int candidate_streak_ = 0;
  bool is_asleep_ = false;  // a thread waits on the descriptors, so `hot_` must stay the same
};

void Readers::add(TcpLink& link) {
  link.set_watched(true);
  epoll_event event{EPOLLIN, {&link}};
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, link.socket(), &event) != 0)
    fail_system("cannot watch the TCP connection to rank {}", link.peer.rank);
  ++watched_;
}

void Readers::remove(int socket) {
  ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket, nullptr);
  --watched_;
}

bool Readers::read(Sink& sink) {
  const TcpLink::Received received = hot_ ? hot_->receive(sink) : TcpLink::Received::nothing;
  if (received == TcpLink::Received::end) hot_ = nullptr;
  if (received == TcpLink::Received::something) candidate_streak_ = 0;
  return (watched_ > 0 && read_watched(sink)) || received != TcpLink::Received::nothing;
}

bool Readers::read_watched(Sink& sink) {
  epoll_event events[64];
  const int count = ::epoll_wait(epoll_.get(), events, std::size(events), 0);
  for (int i = 0; i < count; ++i) {
    TcpLink& link = *static_cast<TcpLink*>(events[i].data.ptr);
    const int socket = link.socket();
    if (link.receive(sink) == TcpLink::Received::end)
      remove(socket);
    else
      note_read(link);
  }
  return count > 0;
}

void Readers::note_read(TcpLink& link) {
  constexpr int streak_to_win = 8;
  if (std::exchange(candidate_, &link) != &link) candidate_streak_ = 0;
  if (++candidate_streak_ < streak_to_win || is_asleep_) return;
  remove(link.socket());
  link.set_watched(false);
  if (TcpLink* previous = std::exchange(hot_, &link)) add(*previous);
}

void Readers::set_asleep(bool is_asleep) {
  is_asleep_ = is_asleep;
  if (hot_) hot_->set_watched(is_asleep);
}

void Readers::prepare_to_sleep(Wakeup& wakeup) {
  set_asleep(true);
  wakeup.descriptors.push_back(epoll_.get());  // even if empty, since another thread may add a link
  if (hot_) wakeup.descriptors.push_back(hot_->socket());
}

namespace {

void add_traffic(std::vector<Traffic>& rails, const Traffic& sent) {
  if (sent.messages == 0) return;
  auto rail = std::ranges::find(rails, sent.rail, &Traffic::rail);
  if (rail == rails.end()) rail = rails.insert(rail, {sent.rail});
  rail->messages += sent.messages;
  rail->bytes += sent.bytes;
}

class TcpTransport final : public Transport {
 public:
  explicit TcpTransport(TransportContext& context)
      : shared_(context, os::listen_for_peers(context.settings())) {}

  std::string_view name() const override { return "tcp"; }
  std::string address() const override { return shared_.address.encode(); }
  Link* connect(ProcessId peer) override;
  bool forget(Link& link) override;
  bool poll(Sink& sink) override;
  bool prepare_to_sleep(Wakeup& wakeup) override;
  void woke() override;
  bool close() override;
  void reopen() override { closing_ = false; }
  std::vector<Traffic> traffic() const override;

 private:
  TcpLink& link_to(ProcessId peer) { return links_.try_emplace(peer, shared_, peer).first->second; }
  void start_accepting();
  bool take_results();
  bool serve_busy_links(Sink& sink);
  bool is_throttled();

  SharedState shared_;
  std::map<ProcessId, TcpLink> links_;
  Readers readers_;
  bool is_accepting_ = false;
  bool closing_ = false;
  os::Nanoseconds next_read_ = 0;

  // Readable when a socket that was full before the sleep can be written again.
  os::Descriptor writable_epoll_ = make_epoll();
  std::vector<int> full_sockets_;
  std::vector<Traffic> forgotten_traffic_;
};

Link* TcpTransport::connect(ProcessId peer) {
  if (peer == shared_.self.process) return nullptr;
  if (const auto known = links_.find(peer); known != links_.end()) return &known->second;
  const auto published = shared_.context.address_of(peer, name());
  if (!published) return nullptr;
  auto decoded = TcpAddress::decode(*published);
  if (!decoded)
    fail(ErrorClass::other, "the TCP address of rank {} is malformed; does it run another version of Weft?",
         peer.rank);
  if (!is_accepting_) start_accepting();
  TcpLink& link = link_to(peer);
  link.set_address(std::move(*decoded));
  return &link;
}

bool TcpTransport::forget(Link& link) {
  const ProcessId peer = link.peer;
  if (!links_.at(peer).has_ended() || links_.at(peer).is_linked()) return false;
  add_traffic(forgotten_traffic_, links_.at(peer).traffic());
  links_.erase(peer);
  shared_.connection_thread.forget(peer);
  return true;
}

bool TcpTransport::poll(Sink& sink) try {
  ++shared_.polls;
  if (!is_accepting_) [[unlikely]]
    start_accepting();
  bool worked = shared_.connection_thread.has_results() && take_results();
  if (!shared_.busy.empty()) worked |= serve_busy_links(sink);
  if (readers_.empty() || is_throttled() || !readers_.read(sink)) return worked;
  shared_.last_active_poll = shared_.polls;
  // Flushes what the sink has replied. The extra poll count keeps the program's next send out of that burst.
  if (!shared_.busy.empty()) serve_busy_links(sink);
  ++shared_.polls;
  return true;
} catch (const std::exception&) {
  shared_.context.end_job_for_exception("TCP");
}

void TcpTransport::start_accepting() {
  const auto secret = shared_.context.secret_of(shared_.self.process.job);
  if (secret) shared_.connection_thread.start_accepting(key_from(*secret));
  is_accepting_ = secret.has_value();
}

bool TcpTransport::take_results() {
  for (const ConnectionThread::ConnectResult& result : shared_.connection_thread.take_results()) {
    TcpLink& link = link_to(result.peer.process);
    link.on_connect_result(result);
    if (link.socket() >= 0) readers_.add(link);
  }
  next_read_ = 0;
  return true;
}

bool TcpTransport::serve_busy_links(Sink& sink) {
  // The sink may make any link busy again, so this pass takes only those that are busy now.
  List<TcpLink> due;
  while (!shared_.busy.empty()) due.push_back(shared_.busy.pop_front());
  bool worked = false;
  while (!due.empty()) {
    TcpLink& link = due.pop_front();
    const bool has_report = link.flush();
    if (link.has_unsent()) shared_.busy.push_back(link);
    if (has_report) link.report(sink);
    worked |= has_report;
  }
  return worked;
}

// A system call in every poll would double the latency of shared memory, which is polled beside this
// transport. So connections that have long been quiet are read only every few microseconds.
bool TcpTransport::is_throttled() {
  constexpr std::uint64_t quiet_polls = 1000;
  constexpr os::Nanoseconds read_interval = 4 * os::microsecond;
  if (shared_.polls - shared_.last_active_poll < quiet_polls) return false;
  const os::Nanoseconds now = shared_.clock.now();
  if (now < next_read_) return true;
  next_read_ = now + read_interval;
  return false;
}

bool TcpTransport::prepare_to_sleep(Wakeup& wakeup) {
  if (!is_accepting_) start_accepting();
  if (shared_.connection_thread.has_results()) return false;
  for (TcpLink& link : shared_.busy) {
    if (link.flush() || !link.has_unsent()) return false;
    epoll_event event{EPOLLOUT};
    if (link.socket() < 0) continue;
    full_sockets_.push_back(link.socket());
    ::epoll_ctl(writable_epoll_.get(), EPOLL_CTL_ADD, link.socket(), &event);
  }
  if (!full_sockets_.empty()) wakeup.descriptors.push_back(writable_epoll_.get());
  wakeup.descriptors.push_back(shared_.connection_thread.result_event());
  readers_.prepare_to_sleep(wakeup);
  // close() waits for TCP's ACK, which makes no descriptor readable.
  if (closing_) wakeup.sleep_at_most(os::millisecond);
  return true;
}

void TcpTransport::woke() {
  for (const int socket : full_sockets_) ::epoll_ctl(writable_epoll_.get(), EPOLL_CTL_DEL, socket, nullptr);
  full_sockets_.clear();
  readers_.woke();
  next_read_ = 0;
}

bool TcpTransport::close() try {
  closing_ = true;
  bool closed = true;
  for (auto& entry : links_) closed &= entry.second.close();
  return closed && !shared_.connection_thread.has_results();
} catch (const std::exception&) {
  shared_.context.end_job_for_exception("TCP");
}

std::vector<Traffic> TcpTransport::traffic() const {
  std::vector<Traffic> rails = forgotten_traffic_;
  for (const auto& entry : links_) add_traffic(rails, entry.second.traffic());
  return rails;
}

}  // namespace
}  // namespace weft::tcp

std::unique_ptr<weft::Transport> weft::open_tcp(TransportContext& context) {
  return std::make_unique<tcp::TcpTransport>(context);
}
