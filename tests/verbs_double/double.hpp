// A stand-in for libibverbs: one adapter with two ports in every process, joined to the others on this
// machine by local sockets. A thread plays the hardware, so requests are served while the program computes.
//
// It is as unforgiving as the man pages allow. Its limits are small, the invalid fields of a failed
// completion hold garbage, a write becomes visible only when something follows it, and whatever real
// adapters punish rarely or late aborts the process at once with "verbs double: ...".
#pragma once

#pragma GCC visibility push(default)
#include <infiniband/verbs.h>
#pragma GCC visibility pop

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace verbs_double {

constexpr int port_count = 2;
constexpr std::uint32_t largest_request = 96 * 1024;
constexpr int reads_served = 4, reads_issued = 8;
constexpr int most_completions = 4096, most_requests = 64, most_shared_receives = 512;
constexpr std::uint8_t routable_gid_index = 5;

// From VERBS_DOUBLE, such as "roce,path_mtu=1024,drop1=500".
struct Options {
  bool roce = false;     // else InfiniBand
  bool grh = false;      // InfiniBand ports that demand a global route
  bool no_srq = false;   // an adapter without shared receive queues
  bool memlock = false;  // RLIMIT_MEMLOCK holds even for root
  long mtu = 4096;       // of the ports
  long path_mtu = 4096;  // of the switch
  long max_inline = 200;
  long glitch = 0;  // every Nth request with data breaks its connection
  // For each port, after this many requests of this process; -1 for never.
  std::array<long, port_count> drop{-1, -1};   // drop1, drop2: nothing passes any more
  std::array<long, port_count> down{-1, -1};   // the port goes down
  std::array<long, port_count> stall{-1, -1};  // nothing passes, and no request ever fails

  static Options read();
};

struct Packet {
  bool is_reply;
  bool wants_reply;
  std::uint8_t port;
  ibv_wr_opcode opcode;
  ibv_wc_status status;
  int from_node;
  std::uint32_t from_pair, to_pair, sequence, key, length, mtu;
  std::uint64_t address;
  std::uint64_t payload_size;
};

struct Arrival {
  Packet packet;
  std::string payload;
};

struct Receive {
  std::uint64_t id;
  ibv_sge into;
};

struct Context : ibv_context {
  std::deque<ibv_async_event> events;
  int objects = 0;
  int completion_entries = 0, promised_completions = 0;
};

struct Region : ibv_mr {
  int access;
  std::size_t pinned;
};

struct Channel : ibv_comp_channel {
  std::deque<ibv_cq*> events;
};

struct Pair;

struct CompletionQueue : ibv_cq {
  struct Entry {
    ibv_wc completion;
    Pair* pair;
    int requests;  // slots of the send queue that polling it frees; 0 for a receive
  };

  std::deque<Entry> entries;
  std::atomic<bool> has_entries = false;
  bool armed = false;
  int unacknowledged = 0;
};

struct SharedQueue : ibv_srq {
  std::deque<Receive> receives;
  std::uint32_t capacity = 0, limit = 0;
};

struct Pair : ibv_qp {
  struct Request {
    ibv_send_wr work;
    ibv_sge local;
    std::uint32_t sequence;
    std::string sent;  // what a send's buffer held
  };

  ibv_qp_cap limits{};
  ibv_qp_attr attributes{};
  int remote_node = 0;
  std::deque<Request> requests;  // not yet known to be done
  int slots_used = 0, silently_done = 0;
  std::deque<Receive> receives;
  std::deque<Arrival> arrivals;  // behind a send that found no receive
  std::vector<Arrival> unseen_writes;
  bool has_missed_one = false;  // and so takes nothing more
  bool last_receive_reported = false;
};

// All of it is guarded by `mutex`.
struct Adapter {
  std::mutex mutex;
  const Options options = Options::read();
  int node = 0;  // unique on this machine; the LIDs and GIDs hold it
  bool fork_safe = false;
  int unacknowledged_events = 0;
  std::uint32_t last_number = 0;
  std::size_t pinned = 0;
  long requests_with_data = 0;
  std::array<long, port_count> requests{};
  std::set<Context*> contexts;
  std::map<std::uint32_t, Region*> regions;  // by local key
  std::map<std::uint32_t, Pair*> pairs;

  bool has_begun(const std::array<long, port_count>& fault, int port) const {
    return fault[port - 1] >= 0 && requests[port - 1] >= fault[port - 1];
  }
};

Adapter& adapter();
using Lock = std::lock_guard<std::mutex>;

void require(bool holds, const char* rule);

// devices.cpp
void raise_event(ibv_context* context, const ibv_async_event& event);
void forget_events_of(ibv_context* context, const void* object);
void take_port_down(int port);
int node_at(const ibv_ah_attr& route);

// objects.cpp
constexpr std::uint32_t remote_key_of(std::uint32_t local_key) { return local_key ^ 0x40000000; }
bool is_registered(const ibv_pd* domain, const ibv_sge& memory, int access);

// queues.cpp
void install_operations(ibv_context_ops& operations);
void break_pair(Pair& pair, ibv_wc_status first_status);
void on_arrival(Arrival arrival);
void on_node_gone(int node);

// wire.cpp
// Returns this process's node.
int join_wire();
// False if nobody is there.
bool transmit(int node, Packet packet, const std::string& payload);

}  // namespace verbs_double
