// A rail is one local port with all that its connections share: the completion queue, buffers and events.
#pragma once

#include <unordered_map>

#include "transport/transport.hpp"
#include "transport/verbs/budget.hpp"
#include "transport/verbs/faults.hpp"
#include "transport/verbs/iwarp_connector.hpp"
#include "transport/verbs/pacing.hpp"
#include "transport/verbs/ports.hpp"
#include "transport/verbs/receive_queue.hpp"

namespace weft::verbs {

class QueuePair;

inline constexpr int full_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
inline constexpr Size most_inline = 256;

// Chains work requests for one queue pair, so that they cost one doorbell.
class PostBatch {
 public:
  // Returns a request for the caller to fill in; its one scatter entry is already attached.
  ibv_send_wr& add(QueuePair& pair) {
    if (count_ > 0 && (&pair != pair_ || count_ == requests_.size())) post();
    pair_ = &pair;
    ibv_send_wr& request = requests_[count_];
    request.sg_list = &pieces_[count_];
    request.num_sge = 1;
    request.next = &request + 1;
    ++count_;
    return request;
  }
  // Posts the chain now, unless a Hold exists, whose end will post it.
  void submit() {
    if (holds_ == 0) post();
  }
  void post();
  bool is_held() const { return holds_ > 0; }

  class Hold : NonMovable {
   public:
    explicit Hold(PostBatch& batch) : batch_(batch) { ++batch_.holds_; }
    ~Hold() {
      if (--batch_.holds_ == 0 && batch_.count_ > 0) batch_.post();
    }

   private:
    PostBatch& batch_;
  };

 private:
  QueuePair* pair_ = nullptr;
  std::size_t count_ = 0;
  int holds_ = 0;
  std::array<ibv_send_wr, 16> requests_{};
  std::array<ibv_sge, 16> pieces_{};
};

class Rail : NonMovable {
 public:
  // These two throw if a resource cannot be created. Until open(), the rail has no queues or buffers, costs a
  // poll nothing, and has an outage, so that no memory is registered with it.
  Rail(RdmaPort& port, const Settings& settings, const Budget& budget, PostBatch& batch, int ranks_on_node);
  void open();
  bool is_open() const { return is_open_; }
  ~Rail();
  // Stops, drains and destroys all queue pairs, without calling their owners.
  void shut_down();

  const std::string& name() const { return port.address.name; }
  bool is_iwarp() const { return port.address.technology == Technology::iwarp; }
  // Set once the port or the adapter has gone, until it is back.
  const std::optional<Fault>& outage() const { return outage_; }
  void check_port();
  // True, once, after a queue pair has failed.
  bool take_failure() { return std::exchange(has_failure_, false); }
  void note_failure() { has_failure_ = true; }

  // The rail owns its queue pairs, because an abandoned one must live until the adapter has drained it.
  QueuePair& adopt(std::unique_ptr<QueuePair> pair);
  void on_abandoned(QueuePair& pair) { abandoned_.push_back({&pair, 0}); }
  Size pair_count() const { return std::ssize(pairs_); }
  Size draining_pairs() const { return std::ssize(abandoned_); }

  // Each is true if anything happened.
  bool poll_completions();
  bool poll_events();
  bool destroy_drained_pairs(os::Nanoseconds now);

  // False if a completion is waiting.
  bool prepare_to_sleep(Wakeup& wakeup);
  // True if a completion ended the sleep.
  bool woke();

  const RdmaPort& port;
  const Settings& settings;
  const Budget budget;
  PostBatch& batch;
  const Owned<ibv_pd> domain;
  Owned<ibv_comp_channel> channel;
  Owned<ibv_cq> completions;
  std::optional<Size> inline_size;  // known from the first queue pair

  // Every request has a completion queue entry set aside, since even an unsignalled one needs it if it fails.
  // Half of the entries are for receives.
  Size free_send_entries = 0, free_receive_entries = 0;
  Size scarce_send_entries = 0;
  bool has_spare_send_entries() const { return free_send_entries > scarce_send_entries; }

  BufferPool probe_pool;
  PoolBuffer* probe_page = nullptr;  // what probes read and write; its contents mean nothing
  BufferPool send_pool;
  BufferPool inline_pool;
  std::unique_ptr<ReceiveQueue> shared_receives;
  std::unique_ptr<IwarpConnector> connector;

  Size bytes_in_flight = 0;  // of reads and writes
  InFlightLimit in_flight_limit;
  Traffic traffic;

 private:
  struct Abandoned {
    QueuePair* pair;
    os::Nanoseconds deadline;
  };

  void on_event(const ibv_async_event& event);
  void fail_all_pairs(const Fault& fault);
  QueuePair* find(std::uint32_t number);
  bool fetch_completions();

  std::optional<Fault> outage_ = Fault{};  // a rail that is not open yet counts as out
  bool is_open_ = false;
  bool has_failure_ = false;
  bool armed_ = false;
  std::array<ibv_wc, 16> fetched_{};
  int fetched_count_ = 0, handled_count_ = 0;
  std::vector<Abandoned> abandoned_;
  std::unordered_map<std::uint32_t, std::unique_ptr<QueuePair>> pairs_;
};

}  // namespace weft::verbs
