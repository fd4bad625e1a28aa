#include "transport/tcp/tcp.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <map>

#include "transport/tcp/link.hpp"
#include "transport/tcp/readers.hpp"

namespace weft::tcp {
namespace {

class TcpTransport final : public Transport {
 public:
  explicit TcpTransport(TransportContext& context)
      : station_(context, os::listen_for_peers(context.settings())) {}

  std::string_view name() const override { return "tcp"; }
  std::string address() const override { return station_.contact.encode(); }
  Link* connect(ProcessId peer) override;
  bool poll(Sink& sink) override;
  bool prepare_to_sleep(Wakeup& wakeup) override;
  void woke() override;
  bool close() override;
  void reopen() override { closing_ = false; }
  std::vector<Traffic> traffic() const override;

 private:
  TcpLink& link_to(ProcessId peer) { return links_.try_emplace(peer, station_, peer).first->second; }
  void open_door();
  bool take_news();
  bool serve_busy_links(Sink& sink);
  bool is_resting();

  Station station_;
  std::map<ProcessId, TcpLink> links_;
  Readers readers_;
  bool door_is_open_ = false;
  bool closing_ = false;
  os::Nanoseconds rest_until_ = 0;

  // Readable when a socket that was full on the way to sleep has room.
  os::Descriptor room_watch_ = make_epoll();
  std::vector<int> full_sockets_;
};

Link* TcpTransport::connect(ProcessId peer) {
  if (peer == station_.self.process) return nullptr;
  if (const auto known = links_.find(peer); known != links_.end()) return &known->second;
  const auto published = station_.context.address_of(peer, name());
  if (!published) return nullptr;
  auto contact = Contact::decode(*published);
  if (!contact)
    fail(ErrorClass::other, "the TCP address of rank {} is malformed; does it run another version of Weft?",
         peer.rank);
  if (!door_is_open_) open_door();
  TcpLink& link = link_to(peer);
  link.learn(std::move(*contact));
  return &link;
}

bool TcpTransport::poll(Sink& sink) try {
  ++station_.polls;
  if (!door_is_open_) [[unlikely]]
    open_door();
  bool worked = station_.courier.has_news() && take_news();
  if (!station_.busy.empty()) worked |= serve_busy_links(sink);
  if (readers_.empty() || is_resting() || !readers_.read(sink)) return worked;
  station_.last_active_poll = station_.polls;
  // The sink may have replied, and the program's next send is no part of that burst.
  if (!station_.busy.empty()) serve_busy_links(sink);
  ++station_.polls;
  return true;
} catch (const std::exception&) {
  station_.context.end_job_for_exception("TCP");
}

void TcpTransport::open_door() {
  const auto secret = station_.context.secret_of(station_.self.process.job);
  if (secret) station_.courier.open_door(key_from(*secret));
  door_is_open_ = secret.has_value();
}

bool TcpTransport::take_news() {
  for (const Courier::News& news : station_.courier.take_news()) {
    TcpLink& link = link_to(news.peer.process);
    link.on_news(news);
    if (link.socket() >= 0) readers_.add(link);
  }
  rest_until_ = 0;
  return true;
}

bool TcpTransport::serve_busy_links(Sink& sink) {
  // The sink may make any link busy, also one that has had its turn.
  List<TcpLink> due;
  while (!station_.busy.empty()) due.push_back(station_.busy.pop_front());
  bool worked = false;
  while (!due.empty()) {
    TcpLink& link = due.pop_front();
    const bool has_report = link.flush();
    if (link.has_unsent()) station_.busy.push_back(link);
    if (has_report) link.report(sink);
    worked |= has_report;
  }
  return worked;
}

// A system call in every poll would double the latency of shared memory, which is polled beside this
// transport. So connections that have long been quiet are read only every few microseconds.
bool TcpTransport::is_resting() {
  constexpr std::uint64_t quiet_polls = 1000;
  constexpr os::Nanoseconds rest = 4 * os::microsecond;
  if (station_.polls - station_.last_active_poll < quiet_polls) return false;
  const os::Nanoseconds now = station_.clock.now();
  if (now < rest_until_) return true;
  rest_until_ = now + rest;
  return false;
}

bool TcpTransport::prepare_to_sleep(Wakeup& wakeup) {
  if (!door_is_open_) open_door();
  if (station_.courier.has_news()) return false;
  for (TcpLink& link : station_.busy) {
    if (link.flush() || !link.has_unsent()) return false;
    epoll_event event{EPOLLOUT};
    if (link.socket() < 0) continue;
    full_sockets_.push_back(link.socket());
    ::epoll_ctl(room_watch_.get(), EPOLL_CTL_ADD, link.socket(), &event);
  }
  if (!full_sockets_.empty()) wakeup.descriptors.push_back(room_watch_.get());
  wakeup.descriptors.push_back(station_.courier.news_bell());
  readers_.add_to(wakeup);
  // No descriptor tells of an acknowledgement.
  if (closing_) wakeup.limit = std::min(wakeup.limit, os::millisecond);
  return true;
}

void TcpTransport::woke() {
  for (const int socket : full_sockets_) ::epoll_ctl(room_watch_.get(), EPOLL_CTL_DEL, socket, nullptr);
  full_sockets_.clear();
  rest_until_ = 0;
}

bool TcpTransport::close() try {
  closing_ = true;
  bool closed = true;
  for (auto& entry : links_) closed &= entry.second.close();
  return closed && !station_.courier.has_news();
} catch (const std::exception&) {
  station_.context.end_job_for_exception("TCP");
}

std::vector<Traffic> TcpTransport::traffic() const {
  std::vector<Traffic> rails;
  for (const auto& entry : links_) {
    const Traffic& sent = entry.second.traffic();
    if (sent.messages == 0) continue;
    auto rail =
        std::find_if(rails.begin(), rails.end(), [&](const Traffic& t) { return t.rail == sent.rail; });
    if (rail == rails.end()) rail = rails.insert(rail, {sent.rail});
    rail->messages += sent.messages;
    rail->bytes += sent.bytes;
  }
  return rails;
}

}  // namespace
}  // namespace weft::tcp

std::unique_ptr<weft::Transport> weft::open_tcp(TransportContext& context) {
  return std::make_unique<tcp::TcpTransport>(context);
}
