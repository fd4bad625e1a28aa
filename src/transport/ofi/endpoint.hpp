// One libfabric endpoint with its domain, address vector and completion queue. Only it calls the provider.
//
// Many providers move data only while they are called, and refuse operations while they connect or lack
// resources. So refused operations are queued here, and a thread calls the provider between MPI calls.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "transport/context.hpp"
#include "transport/ofi/domains.hpp"

namespace weft::ofi {

// One send, receive, read or write, from its posting to its completion.
struct Operation {
  enum class Kind : std::uint8_t {
    send,
    confirmed_send,  // completes only once the peer's provider has it
    receive,
    read,
    write,
  };

  fi_context2 context{};  // for the provider; first, because a completion returns its address
  Kind kind{};
  std::byte* data = nullptr;
  std::size_t size = 0;
  void* descriptor = nullptr;  // of the registration of `data`
  fi_addr_t destination = FI_ADDR_UNSPEC;
  std::uint64_t remote_address = 0;
  std::uint64_t remote_key = 0;
  void* owner = nullptr;
};

struct Outcome {
  Operation* operation;
  std::size_t received = 0;
  int error = 0;  // a libfabric error code, positive
};

struct Registration {
  int error = 0;  // a libfabric error code, positive
  std::uint64_t id = 0;
  void* descriptor = nullptr;
  std::uint64_t key = 0;
  std::uint64_t base = 0;  // what a peer subtracts from an address in the memory
};

class OfiEndpoint : NonMovable {
 public:
  explicit OfiEndpoint(TransportContext& context);
  ~OfiEndpoint() { shut_down(); }
  // Ends all operations. Only deregister() may follow.
  void shut_down();

  const fi_info& info() const { return *info_; }
  const std::string& name() const { return name_; }
  std::string error_text(int error) const { return library_.error_text(error); }
  std::size_t largest_send() const { return largest_send_; }
  std::size_t largest_transfer() const { return largest_transfer_; }
  // False where a registration is only an entry in a table, and too cheap to be worth caching.
  bool pins_pages() const { return has_mode(FI_MR_ALLOCATED); }
  bool needs_local_registration() const { return has_mode(FI_MR_LOCAL); }

  std::optional<fi_addr_t> resolve(std::string_view peer_name);
  Registration register_memory(Bytes memory, std::uint64_t access);
  void deregister(std::uint64_t id);

  // Queues the operation if the provider refuses it. Those for one destination start in order.
  void post(Operation& operation);
  // Fails the operations that the provider has not taken, which it may refuse for ever if the peer is dead.
  void drop_refused(fi_addr_t destination);
  // Appends the operations that have ended.
  void collect(std::vector<Outcome>& outcomes);
  bool prepare_to_sleep(Wakeup& wakeup);
  void woke();

 private:
  struct Closer {
    template <class Object>
    void operator()(Object* object) const {
      fi_close(&object->fid);
    }
  };
  template <class Object>
  using Owned = std::unique_ptr<Object, Closer>;

  template <class Object, class Open>
  Owned<Object> open(const char* call, Open open_into);
  void open_queue();
  void open_endpoint();
  std::size_t size_limit(int option) const;
  bool has_mode(int bit) const { return (info_->domain_attr->mr_mode & bit) != 0; }
  bool try_start(Operation& operation);
  long start(Operation& operation);
  void retry_refused();
  void drive_provider();
  void run_progress_thread();

  TransportContext& context_;
  const Library library_;
  const Info info_;
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  Owned<fid_av> addresses_;
  Owned<fid_cq> queue_;
  std::map<std::uint64_t, Owned<fid_mr>> registrations_;
  Owned<fid_ep> endpoint_;
  int queue_descriptor_ = -1;  // if the provider has one
  std::string name_;
  std::size_t largest_send_ = 0, largest_transfer_ = 0;
  std::uint64_t registrations_made_ = 0;
  std::uint64_t key_seed_ = 0;

  std::mutex mutex_;  // around every call of the provider
  std::map<fi_addr_t, std::vector<Operation*>> refused_;
  std::vector<Outcome> failed_to_start_;
  bool was_polled_ = false;
  bool is_asleep_ = false;
  bool is_ending_ = false;
  std::condition_variable ending_;
  std::thread thread_;
};

}  // namespace weft::ofi
