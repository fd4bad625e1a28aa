// The TCP connection thread does what cannot wait for the program's next MPI call: it makes and accepts
// connections, writes what a send queue still holds, and detects hosts that have gone.
//
// It receives no messages and calls nothing in the engine, so it needs no process lock. The transport gives
// it requests and takes its results through queues under `mutex_`, each with an eventfd.
#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "transport/context.hpp"
#include "transport/tcp/acceptor.hpp"
#include "transport/tcp/connector.hpp"
#include "transport/tcp/send_queue.hpp"

namespace weft::tcp {

class ConnectionThread : NonMovable {
 public:
  struct ConnectResult {
    ProcessName peer;
    int socket = -1;      // the connection, which stays open until the peer's send queue is abandoned
    std::string failure;  // why there is no connection
  };

  ConnectionThread(std::vector<os::Descriptor> listeners, const ProcessName& self, TransportContext& context);
  ~ConnectionThread();

  SendQueue& queue_for(ProcessId peer);
  void start_accepting(const HashKey& key);
  void connect(ConnectTarget target);
  void watch(SendQueue& queue);
  // Closes the connection and frees the queue, which the caller must not use again.
  void forget(ProcessId peer);

  // Also true, with no result to take, when the thread has freed space in a send queue.
  bool has_results() const { return has_results_.load(std::memory_order_relaxed); }
  std::vector<ConnectResult> take_results();
  // Readable while has_results().
  int result_event() const { return result_event_.get(); }

 private:
  struct Requests {
    std::optional<HashKey> key;
    std::vector<ConnectTarget> connects;
    std::vector<SendQueue*> queues;
    std::vector<std::map<ProcessId, SendQueue>::node_type> forgotten;
    bool stop = false;
  };

  struct WatchedQueue {
    SendQueue* queue;
    bool awaits_writable = false;
  };

  template <class Change>
  void request(Change change);
  void publish(std::optional<ConnectResult> result);

  void run();
  bool take_requests();
  void fill_poll_set();
  void admit(Handshake incoming);
  void advance_connectors();
  void establish(Handshake connection);
  void service_queues();
  void check_hosts();

  const ProcessName self_;
  TransportContext& context_;
  const Settings& settings_;
  const os::Descriptor request_event_, result_event_;

  PagePipe pipe_;

  std::mutex mutex_;  // guards the members down to the next blank line
  Requests requests_;
  std::vector<ConnectResult> results_;
  std::atomic<bool> has_results_ = false;
  std::map<ProcessId, SendQueue> queues_;

  // Only the connection thread uses these.
  PollSet poll_set_;
  Acceptor acceptor_;
  std::map<ProcessId, Connector> connectors_;
  std::map<ProcessId, SendQueue*> peers_;  // a peer gets one connection; null if connecting failed
  std::vector<WatchedQueue> watched_;
  os::Nanoseconds next_check_ = 0;

  std::thread thread_;
};

}  // namespace weft::tcp
