// Making, changing and destroying regions, queues and queue pairs.
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "double.hpp"

namespace verbs_double {
namespace {

template <class Object>
Object* make(ibv_context* context) {
  auto* object = new Object{};
  object->context = context;
  ++static_cast<Context*>(context)->objects;
  return object;
}

template <class Object, class Base>
int destroy(Base* object) {
  forget_events_of(object->context, object);
  --static_cast<Context*>(object->context)->objects;
  delete static_cast<Object*>(object);
  return 0;
}

std::nullptr_t refuse(int error) {
  errno = error;
  return nullptr;
}

// Numbers differ between processes, so that one used in the wrong place finds nothing.
std::uint32_t fresh_number() {
  return (static_cast<std::uint32_t>(adapter().node) * 7919 + ++adapter().last_number) & 0xffffff;
}

int pinning_error(std::uintptr_t start, std::size_t size, int access) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (adapter().options.memlock && adapter().pinned + size > limit.rlim_cur)
    return limit.rlim_cur ? ENOMEM : EPERM;
  const int advice = access & IBV_ACCESS_LOCAL_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
  return madvise(reinterpret_cast<void*>(start), size, advice) == 0 ? 0 : EFAULT;
}

void move_to_ready_to_receive(Pair& pair, const ibv_qp_attr& to, int mask) {
  require(
      pair.state == IBV_QPS_INIT && mask == (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
      "a bad move to RTR");
  require(128 << to.path_mtu <= adapter().options.mtu, "the path MTU exceeds the port's");
  require(to.max_dest_rd_atomic <= reads_served, "max_dest_rd_atomic exceeds the adapter's");
  require(to.ah_attr.port_num == pair.attributes.port_num, "the route leaves by another port");
  require(pair.srq || !pair.receives.empty(), "no receive was posted before RTR");
  pair.remote_node = node_at(to.ah_attr);
  pair.attributes.path_mtu = to.path_mtu;
  pair.attributes.dest_qp_num = to.dest_qp_num;
  pair.attributes.rq_psn = to.rq_psn;
}

void move_to_ready_to_send(Pair& pair, const ibv_qp_attr& to, int mask) {
  require(pair.state == IBV_QPS_RTR && mask == (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                                IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC),
          "a bad move to RTS");
  require(to.max_rd_atomic >= 1 && to.max_rd_atomic <= reads_served,
          "max_rd_atomic exceeds what the peer serves");
  require(to.retry_cnt <= 7 && to.timeout <= 31 && to.sq_psn <= 0xffffff, "a value overflows its field");
  require(to.rnr_retry == 7, "a receiver that computes would break this connection");
  pair.attributes.sq_psn = to.sq_psn;
}

}  // namespace

bool is_registered(const ibv_pd* domain, const ibv_sge& memory, int access) {
  const auto found = adapter().regions.find(memory.lkey);
  if (found == adapter().regions.end()) return false;
  const Region& region = *found->second;
  const auto start = reinterpret_cast<std::uintptr_t>(region.addr);
  return region.pd == domain && (region.access & access) == access && memory.addr >= start &&
         memory.addr + memory.length <= start + region.length;
}

}  // namespace verbs_double

using namespace verbs_double;

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  const Lock lock(adapter().mutex);
  return make<ibv_pd>(context);
}

int ibv_dealloc_pd(ibv_pd* domain) {
  const Lock lock(adapter().mutex);
  for (const auto& [key, region] : adapter().regions)
    require(region->pd != domain, "a region outlives its domain");
  return destroy<ibv_pd>(domain);
}

ibv_mr*(ibv_reg_mr)(ibv_pd* domain, void* address, std::size_t length, int access) {
  const Lock lock(adapter().mutex);
  require(adapter().fork_safe, "memory was registered before ibv_fork_init");
  require(!(access & IBV_ACCESS_REMOTE_WRITE) || access & IBV_ACCESS_LOCAL_WRITE,
          "remote write needs local write");
  const auto page = static_cast<std::uintptr_t>(getpagesize());
  const auto start = reinterpret_cast<std::uintptr_t>(address) / page * page;
  const auto end = (reinterpret_cast<std::uintptr_t>(address) + length + page - 1) / page * page;
  if (const int error = length == 0 ? EINVAL : pinning_error(start, end - start, access))
    return refuse(error);
  auto* region = make<Region>(domain->context);
  region->pd = domain;
  region->addr = address;
  region->length = length;
  region->lkey = fresh_number();
  region->rkey = remote_key_of(region->lkey);
  region->access = access;
  region->pinned = end - start;
  adapter().pinned += region->pinned;
  return adapter().regions[region->lkey] = region;
}

int ibv_dereg_mr(ibv_mr* region) {
  const Lock lock(adapter().mutex);
  adapter().pinned -= static_cast<Region*>(region)->pinned;
  adapter().regions.erase(region->lkey);
  return destroy<Region>(region);
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  const Lock lock(adapter().mutex);
  auto* channel = make<Channel>(context);
  channel->fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
  return channel;
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  const Lock lock(adapter().mutex);
  require(channel->refcnt == 0, "a completion queue outlives its channel");
  close(channel->fd);
  return destroy<Channel>(channel);
}

ibv_cq* ibv_create_cq(ibv_context* context, int entries, void*, ibv_comp_channel* channel, int) {
  const Lock lock(adapter().mutex);
  require(entries <= most_completions, "a completion queue exceeds max_cqe");
  auto* queue = make<CompletionQueue>(context);
  queue->cqe = entries;
  queue->channel = channel;
  ++channel->refcnt;
  static_cast<Context*>(context)->completion_entries += entries;
  return queue;
}

int ibv_destroy_cq(ibv_cq* queue) {
  const Lock lock(adapter().mutex);
  require(static_cast<CompletionQueue*>(queue)->unacknowledged == 0,
          "a completion event was not acknowledged");
  for (const auto& [number, pair] : adapter().pairs)
    require(pair->send_cq != queue, "a queue pair outlives its completion queue");
  --queue->channel->refcnt;
  return destroy<CompletionQueue>(queue);
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** queue, void**) {
  eventfd_t one = 0;
  if (eventfd_read(channel->fd, &one) != 0) return -1;
  const Lock lock(adapter().mutex);
  std::deque<ibv_cq*>& events = static_cast<Channel*>(channel)->events;
  *queue = events.front();
  events.pop_front();
  ++static_cast<CompletionQueue*>(*queue)->unacknowledged;
  return 0;
}

void ibv_ack_cq_events(ibv_cq* queue, unsigned count) {
  const Lock lock(adapter().mutex);
  static_cast<CompletionQueue*>(queue)->unacknowledged -= static_cast<int>(count);
}

ibv_srq* ibv_create_srq(ibv_pd* domain, ibv_srq_init_attr* wanted) {
  const Lock lock(adapter().mutex);
  if (adapter().options.no_srq) return refuse(EOPNOTSUPP);
  require(wanted->attr.max_wr <= most_shared_receives, "a shared receive queue exceeds max_srq_wr");
  auto* queue = make<SharedQueue>(domain->context);
  queue->pd = domain;
  queue->capacity = wanted->attr.max_wr;
  return queue;
}

int ibv_modify_srq(ibv_srq* queue, ibv_srq_attr* attributes, int mask) {
  const Lock lock(adapter().mutex);
  if (mask != IBV_SRQ_LIMIT) return EINVAL;
  static_cast<SharedQueue*>(queue)->limit = attributes->srq_limit;
  return 0;
}

int ibv_destroy_srq(ibv_srq* queue) {
  const Lock lock(adapter().mutex);
  for (const auto& [number, pair] : adapter().pairs)
    require(pair->srq != queue, "a queue pair outlives its shared receive queue");
  return destroy<SharedQueue>(queue);
}

ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted) {
  const Lock lock(adapter().mutex);
  require(wanted->qp_type == IBV_QPT_RC && !wanted->sq_sig_all && wanted->send_cq == wanted->recv_cq,
          "this kind of queue pair is not modelled");
  require(std::max(wanted->cap.max_send_wr, wanted->cap.max_recv_wr) <= most_requests,
          "a queue exceeds max_qp_wr");
  if (wanted->cap.max_inline_data > adapter().options.max_inline) return refuse(EINVAL);
  auto* pair = make<Pair>(domain->context);
  pair->pd = domain;
  pair->send_cq = pair->recv_cq = wanted->send_cq;
  pair->srq = wanted->srq;
  pair->qp_num = fresh_number();
  pair->limits = wanted->cap;
  return adapter().pairs[pair->qp_num] = pair;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* to, int mask) {
  const Lock lock(adapter().mutex);
  Pair& pair = *static_cast<Pair*>(qp);
  require(mask & IBV_QP_STATE, "only changes of state are modelled");
  mask &= ~IBV_QP_STATE;
  switch (to->qp_state) {
    case IBV_QPS_INIT:
      require(pair.state == IBV_QPS_RESET && mask == (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
              "a bad move to INIT");
      pair.attributes = *to;
      break;
    case IBV_QPS_RTR: move_to_ready_to_receive(pair, *to, mask); break;
    case IBV_QPS_RTS: move_to_ready_to_send(pair, *to, mask); break;
    case IBV_QPS_ERR: break_pair(pair, IBV_WC_WR_FLUSH_ERR); break;
    default: require(false, "this state is not modelled");
  }
  pair.state = to->qp_state;
  return 0;
}

int ibv_destroy_qp(ibv_qp* qp) {
  const Lock lock(adapter().mutex);
  Pair& pair = *static_cast<Pair*>(qp);
  if (pair.state > IBV_QPS_INIT) {
    require(pair.state == IBV_QPS_ERR, "a queue pair was destroyed without passing the error state");
    require(!pair.srq || pair.last_receive_reported, "a queue pair was destroyed before LAST_WQE_REACHED");
  }
  for (const auto& entry : static_cast<CompletionQueue*>(pair.send_cq)->entries)
    require(entry.pair != &pair, "a queue pair was destroyed before its completions were drained");
  static_cast<Context*>(pair.context)->promised_completions -=
      pair.slots_used + static_cast<int>(pair.receives.size());
  adapter().pairs.erase(pair.qp_num);
  return destroy<Pair>(qp);
}
