// The thread that does what cannot wait for the program's next MPI call: it makes and admits
// connections, writes what the process has left in an outbox, and notices hosts that have gone.
//
// It takes no part in receiving and never touches the engine, so the process lock stays unused. It sleeps
// unless a connection is being made or bytes are waiting.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include "transport/context.hpp"
#include "transport/tcp/dial.hpp"
#include "transport/tcp/door.hpp"
#include "transport/tcp/outbox.hpp"

namespace weft::tcp {

class Courier : Pinned {
 public:
  struct News {
    Introduction peer;
    int socket = -1;      // connected; open until the peer's outbox is abandoned
    std::string failure;  // or else why not
  };

  Courier(std::vector<os::Descriptor> listeners, const Introduction& self, TransportContext& context);
  ~Courier();

  Outbox& outbox_for(ProcessId peer);
  void open_door(const HashKey& key);
  void call(Route route);
  void attend(Outbox& outbox);

  // Also true, with no news to take, when room has been made in an outbox.
  bool has_news() const { return has_news_.load(std::memory_order_relaxed); }
  std::vector<News> take_news();
  // Readable while has_news().
  int news_bell() const { return news_bell_.get(); }

 private:
  struct Orders {
    std::optional<HashKey> key;
    std::vector<Route> calls;
    std::vector<Outbox*> outboxes;
    bool stop = false;
  };

  struct Round {
    Outbox* outbox;
    bool awaits_room = false;
  };

  template <class Change>
  void order(Change change);
  void announce(std::optional<News> news);

  void run();
  bool take_orders();
  void fill_watchlist();
  void admit(Handshake caller);
  void advance_dials();
  void establish(Handshake connection);
  void visit_outboxes();
  void check_hosts();

  const Introduction self_;
  TransportContext& context_;
  const Settings& settings_;
  const os::Descriptor order_bell_, news_bell_;

  PagePipe pipe_;

  std::mutex mutex_;  // guards this group
  Orders orders_;
  std::vector<News> news_;
  std::atomic<bool> has_news_ = false;
  std::map<ProcessId, Outbox> outboxes_;

  // The thread's own.
  Watchlist list_;
  Door door_;
  std::map<ProcessId, Dial> dials_;
  std::map<ProcessId, Outbox*> settled_;  // a peer gets one connection; null if that has failed
  std::vector<Round> rounds_;
  os::Nanoseconds next_check_ = 0;

  std::thread thread_;
};

}  // namespace weft::tcp
