#include "transport/ofi/endpoint.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>

#include "os/random.hpp"
#include "os/thread.hpp"

namespace weft::ofi {

// FI_OPT_MAX_MSG_SIZE and FI_OPT_MAX_RMA_SIZE, which the headers of libfabric 1.x lack.
constexpr int largest_send_option = 12, largest_transfer_option = 14;

template <class Object, class Open>
OfiEndpoint::Owned<Object> OfiEndpoint::open(const char* call, Open open_into) {
  Object* object = nullptr;
  library_.check(open_into(&object), call);
  return Owned<Object>(object);
}

OfiEndpoint::OfiEndpoint(TransportContext& context)
    : context_(context),
      info_(nearest_domain(find_domains(library_, context.settings()), context.identity().local_index())) {
  fabric_ = open<fid_fabric>(
      "fi_fabric", [&](auto** out) { return library_.open_fabric(info_->fabric_attr, out, nullptr); });
  const bool lacks_vni =
      std::string_view(info_->fabric_attr->prov_name) == "cxi" && !std::getenv("SLINGSHOT_VNIS");
  domain_ = open<fid_domain>(
      lacks_vni ? "fi_domain, with no VNI from the launcher in SLINGSHOT_VNIS," : "fi_domain",
      [&](auto** out) { return fi_domain(fabric_.get(), info_.get(), out, nullptr); });
  fi_av_attr any_kind{};
  addresses_ = open<fid_av>("fi_av_open",
                            [&](auto** out) { return fi_av_open(domain_.get(), &any_kind, out, nullptr); });
  open_queue();
  open_endpoint();
  key_seed_ = os::random_value<std::uint64_t>();
  thread_ = os::start_background_thread("ofi", [this] { run_progress_thread(); });
}

void OfiEndpoint::shut_down() {
  if (!endpoint_) return;
  std::unique_lock lock(mutex_);
  is_ending_ = true;
  lock.unlock();
  ending_.notify_one();
  thread_.join();
  // A registration that is bound to the endpoint must be closed before it, and one that it may use after it.
  if (has_mode(FI_MR_ENDPOINT)) registrations_.clear();
  endpoint_.reset();
}

void OfiEndpoint::open_queue() {
  fi_cq_attr attributes{.size = 8192, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
  queue_ = open<fid_cq>("fi_cq_open", [&](auto** out) {
    if (fi_cq_open(domain_.get(), &attributes, out, nullptr) == 0) return 0;
    attributes.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(domain_.get(), &attributes, out, nullptr);
  });
  if (attributes.wait_obj != FI_WAIT_FD || fi_control(&queue_->fid, FI_GETWAIT, &queue_descriptor_) != 0)
    queue_descriptor_ = -1;
}

void OfiEndpoint::open_endpoint() {
  endpoint_ = open<fid_ep>("fi_endpoint",
                           [&](auto** out) { return fi_endpoint(domain_.get(), info_.get(), out, nullptr); });
  library_.check(fi_ep_bind(endpoint_.get(), &addresses_->fid, 0), "fi_ep_bind");
  library_.check(fi_ep_bind(endpoint_.get(), &queue_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  library_.check(fi_enable(endpoint_.get()), "fi_enable");
  std::array<char, 256> name{};
  std::size_t length = name.size();
  library_.check(fi_getname(&endpoint_->fid, name.data(), &length), "fi_getname");
  name_.assign(name.data(), length);
  largest_send_ = size_limit(largest_send_option);
  largest_transfer_ = size_limit(largest_transfer_option);
}

// max_msg_size is the limit of whichever kind of operation may be largest.
std::size_t OfiEndpoint::size_limit(int option) const {
  std::size_t limit = 0, length = sizeof limit;
  const bool is_known =
      fi_getopt(&endpoint_->fid, FI_OPT_ENDPOINT, option, &limit, &length) == 0 && limit > 0;
  return is_known ? limit : info_->ep_attr->max_msg_size;
}

std::optional<fi_addr_t> OfiEndpoint::resolve(std::string_view peer_name) {
  // fi_av_insert takes no length, and reads as many bytes as the provider's own names have.
  std::string padded(peer_name);
  padded.resize(std::max(padded.size(), name_.size()));
  const std::lock_guard lock(mutex_);
  fi_addr_t address = FI_ADDR_NOTAVAIL;
  if (fi_av_insert(addresses_.get(), padded.data(), 1, &address, 0, nullptr) != 1) return std::nullopt;
  return address;
}

Registration OfiEndpoint::register_memory(Bytes memory, std::uint64_t access) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t id = ++registrations_made_;
  // Where the provider lets Weft choose keys, they are unguessable and cut to the provider's width.
  const std::size_t key_bits = 8 * std::clamp<std::size_t>(info_->domain_attr->mr_key_size, 1, 8);
  const std::uint64_t key = scramble(key_seed_ + id) >> (64 - key_bits);
  fid_mr* region = nullptr;
  int result = fi_mr_reg(domain_.get(), memory.data(), memory.size(), access, 0, key, 0, &region, nullptr);
  Owned<fid_mr> owned(result == 0 ? region : nullptr);
  if (result == 0 && has_mode(FI_MR_ENDPOINT)) result = fi_mr_bind(region, &endpoint_->fid, 0);
  if (result == 0 && has_mode(FI_MR_ENDPOINT)) result = fi_mr_enable(region);
  if (result != 0) return {.error = -result};
  registrations_[id] = std::move(owned);
  const std::uint64_t base = has_mode(FI_MR_VIRT_ADDR) ? 0 : reinterpret_cast<std::uint64_t>(memory.data());
  return {0, id, fi_mr_desc(region), fi_mr_key(region), base};
}

void OfiEndpoint::deregister(std::uint64_t id) {
  const std::lock_guard lock(mutex_);
  registrations_.erase(id);
}

void OfiEndpoint::post(Operation& operation) {
  const std::lock_guard lock(mutex_);
  if (refused_.contains(operation.destination) || !try_start(operation))
    refused_[operation.destination].push_back(&operation);
}

void OfiEndpoint::drop_refused(fi_addr_t destination) {
  const std::lock_guard lock(mutex_);
  if (const auto waiting = refused_.extract(destination))
    for (Operation* operation : waiting.mapped()) failed_to_start_.push_back({operation, 0, FI_ECANCELED});
}

bool OfiEndpoint::try_start(Operation& operation) {
  const long result = start(operation);
  if (result == -FI_EAGAIN || result == -FI_EINTR) return false;
  if (result != 0) failed_to_start_.push_back({&operation, 0, static_cast<int>(-result)});
  return true;
}

long OfiEndpoint::start(Operation& op) {
  fid_ep* const endpoint = endpoint_.get();
  iovec local{op.data, op.size};
  const fi_rma_iov remote{op.remote_address, op.size, op.remote_key};
  const fi_msg_rma transfer{&local, &op.descriptor, 1, op.destination, &remote, 1, &op, 0};
  switch (op.kind) {
    case Operation::Kind::send:
      return fi_send(endpoint, op.data, op.size, op.descriptor, op.destination, &op);
    case Operation::Kind::confirmed_send: {
      const fi_msg message{&local, &op.descriptor, 1, op.destination, &op, 0};
      return fi_sendmsg(endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
    }
    case Operation::Kind::receive:
      return fi_recv(endpoint, op.data, op.size, op.descriptor, op.destination, &op);
    case Operation::Kind::read: return fi_readmsg(endpoint, &transfer, FI_COMPLETION);
    case Operation::Kind::write:
      return fi_writemsg(endpoint, &transfer, FI_COMPLETION | FI_DELIVERY_COMPLETE);
  }
  return -FI_EINVAL;
}

void OfiEndpoint::retry_refused() {
  for (auto entry = refused_.begin(); entry != refused_.end();) {
    auto& waiting = entry->second;
    auto next = waiting.begin();
    while (next != waiting.end() && try_start(**next)) ++next;
    waiting.erase(waiting.begin(), next);
    entry = waiting.empty() ? refused_.erase(entry) : std::next(entry);
  }
}

void OfiEndpoint::collect(std::vector<Outcome>& outcomes) {
  const std::lock_guard lock(mutex_);
  was_polled_ = true;
  fi_cq_msg_entry entries[32];
  const long count = fi_cq_read(queue_.get(), entries, std::size(entries));
  for (long i = 0; i < count; ++i)
    outcomes.push_back({static_cast<Operation*>(entries[i].op_context), entries[i].len});
  if (count == -FI_EAVAIL) {
    fi_cq_err_entry failure{};
    if (fi_cq_readerr(queue_.get(), &failure, 0) == 1 && failure.op_context)
      outcomes.push_back(
          {static_cast<Operation*>(failure.op_context), 0, std::max(1, std::abs(failure.err))});
  }
  retry_refused();
  outcomes.insert(outcomes.end(), failed_to_start_.begin(), failed_to_start_.end());
  failed_to_start_.clear();
}

bool OfiEndpoint::prepare_to_sleep(Wakeup& wakeup) {
  const std::lock_guard lock(mutex_);
  drive_provider();
  fid* queue = &queue_->fid;
  const int readiness = queue_descriptor_ < 0 ? -FI_ENOSYS : fi_trywait(fabric_.get(), &queue, 1);
  if (readiness == -FI_EAGAIN || !failed_to_start_.empty()) return false;
  if (readiness == 0) wakeup.descriptors.push_back(queue_descriptor_);
  // No descriptor signals that a refused operation could start, and not every provider's signals a new
  // connection.
  const bool must_poll = readiness != 0 || !refused_.empty();
  wakeup.sleep_at_most(must_poll ? os::millisecond : 20 * os::millisecond);
  is_asleep_ = true;
  return true;
}

// Lets the provider work without taking a completion. psm3 reads an idle network only every 20th call.
void OfiEndpoint::drive_provider() {
  for (int call = 0; call < 64; ++call) fi_cq_read(queue_.get(), nullptr, 0);
}

void OfiEndpoint::woke() {
  const std::lock_guard lock(mutex_);
  is_asleep_ = false;
}

void OfiEndpoint::run_progress_thread() try {
  std::unique_lock lock(mutex_);
  while (!ending_.wait_for(lock, std::chrono::milliseconds(5), [&] { return is_ending_; })) {
    if (std::exchange(was_polled_, false) || is_asleep_) continue;
    drive_provider();
    retry_refused();
  }
} catch (const std::exception&) {
  context_.end_job_for_exception("libfabric's progress thread");
}

}  // namespace weft::ofi
