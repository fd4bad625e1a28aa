#include "transport/verbs/rail.hpp"

#include <poll.h>

#include <limits>

#include "transport/verbs/queue_pair.hpp"

namespace weft::verbs {

// Not every driver reports the last receive of a stopped queue pair, so the wait for it has an end.
constexpr os::Nanoseconds drain_limit = 100 * os::millisecond;
constexpr int final_drain_milliseconds = 5;

void PostBatch::post() {
  if (count_ == 0) return;
  requests_[std::exchange(count_, 0) - 1].next = nullptr;
  pair_->post_chain(requests_.front());
}

Rail::Rail(RdmaPort& opened, const Settings& all_settings, const Budget& allowed, PostBatch& shared_batch,
           int ranks_on_node)
    : port(opened),
      settings(all_settings),
      budget(allowed),
      batch(shared_batch),
      domain(own(ibv().alloc_pd(port.context.get()), "ibv_alloc_pd")),
      probe_pool(domain.get(), full_access, probe_size, 0),
      // iWARP delivers what is read as if the peer wrote it.
      send_pool(domain.get(), is_iwarp() ? full_access : relaxed_access, budget.frame_size,
                budget.send_buffers),
      inline_pool(nullptr, 0, most_inline, std::numeric_limits<Size>::max()),
      in_flight_limit(ranks_on_node, port.address.megabits),
      traffic{name()} {
  make_nonblocking(port.context->async_fd);
  if (!is_iwarp()) return;
  connector = std::make_unique<IwarpConnector>(port.address.gids.front().value);
  opened.address.listening_port = connector->port();
}

// After a failure, the next call makes what is still missing.
void Rail::open() {
  if (is_open_) return;
  if (!channel) channel = own(ibv().create_comp_channel(port.context.get()), "ibv_create_comp_channel");
  make_nonblocking(channel->fd);
  if (probe_pool.size() == 0) probe_pool.require_buffers(1);
  if (!probe_page) probe_page = probe_pool.take();
  if (send_pool.size() == 0) send_pool.require_buffers(std::min<Size>(budget.send_buffers, 32));
  // Adapters round a queue up to a power of two above its size, so one entry less halves its memory.
  const int entries = static_cast<int>(std::min<Size>(budget.completions - 1, port.device.max_cqe));
  if (!completions)
    completions =
        own(ibv().create_cq(port.context.get(), entries, nullptr, channel.get(), 0), "ibv_create_cq");
  free_send_entries = free_receive_entries = completions->cqe / 2;
  scarce_send_entries = free_send_entries / 2;

  // On iWARP an empty receive queue ends the connection, and credits cannot rule that out for a shared one.
  if (!is_iwarp() && settings.verbs_srq && port.device.max_srq > 0) {
    const Size size = std::min<Size>({budget.receive_buffers, port.device.max_srq_wr, free_receive_entries});
    shared_receives = std::make_unique<ReceiveQueue>(*domain, budget.frame_size, size);
    free_receive_entries -= size;
  }
  is_open_ = true;
  outage_.reset();
  check_port();
}

Rail::~Rail() = default;

void Rail::shut_down() {
  for (auto& [number, pair] : pairs_) pair->detach_owner();
  const auto is_drained = [](const auto& entry) { return entry.second->is_drained(); };
  for (int waited = 0; waited < final_drain_milliseconds; ++waited) {
    while (poll_events() || poll_completions()) continue;
    if (std::all_of(pairs_.begin(), pairs_.end(), is_drained)) break;
    ::poll(nullptr, 0, 1);
  }
  abandoned_.clear();
  pairs_.clear();
}

void Rail::check_port() {
  if (!outage_) {
    if (!port.is_active()) fail_all_pairs(Fault::of_event(IBV_EVENT_PORT_ERR));
  } else if (outage_->cause == Fault::Cause::port_down && port.is_active()) {
    outage_.reset();
  }
}

QueuePair& Rail::adopt(std::unique_ptr<QueuePair> pair) {
  const std::uint32_t number = pair->number();
  return *(pairs_[number] = std::move(pair));
}

QueuePair* Rail::find(std::uint32_t number) {
  const auto found = pairs_.find(number);
  return found == pairs_.end() ? nullptr : found->second.get();
}

bool Rail::fetch_completions() {
  if (handled_count_ < fetched_count_) return true;
  handled_count_ = 0;
  fetched_count_ = ibv_poll_cq(completions.get(), static_cast<int>(fetched_.size()), fetched_.data());
  if (fetched_count_ < 0 && !outage_) fail_all_pairs(Fault::of_event(IBV_EVENT_CQ_ERR));
  return fetched_count_ > 0;
}

bool Rail::poll_completions() {
  if (!is_open_ || !fetch_completions()) return false;
  while (handled_count_ < fetched_count_) {
    const ibv_wc& completion = fetched_[handled_count_++];
    const bool is_receive = ReceiveQueue::is_receive(completion.wr_id);
    if (QueuePair* pair = find(completion.qp_num)) {
      is_receive ? pair->on_receive(completion) : pair->on_sent(completion);
    } else if (is_receive && shared_receives) {
      shared_receives->take(completion.wr_id);
      shared_receives->repost(completion.wr_id);
    }
  }
  return true;
}

bool Rail::poll_events() {
  if (!is_open_) return false;
  bool happened = connector && connector->poll();
  if (happened)
    for (auto& [number, pair] : pairs_) pair->on_iwarp_event();
  for (ibv_async_event event; ibv().get_async_event(port.context.get(), &event) == 0; happened = true) {
    ibv().ack_async_event(&event);
    on_event(event);
  }
  return happened;
}

void Rail::on_event(const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
      if (QueuePair* pair = find(event.element.qp->qp_num))
        pair->set_fault(Fault::of_event(event.event_type));
      break;
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      if (QueuePair* pair = find(event.element.qp->qp_num)) pair->on_last_receive();
      break;
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_PORT_ACTIVE:
      // Every context of an adapter gets the events of all its ports, and the event may be stale.
      if (event.element.port_num == port.number) check_port();
      break;
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_DEVICE_FATAL: fail_all_pairs(Fault::of_event(event.event_type)); break;
    default: break;
  }
}

void Rail::fail_all_pairs(const Fault& fault) {
  outage_ = fault;
  for (auto& [number, pair] : pairs_) pair->set_fault(fault);
}

bool Rail::destroy_drained_pairs(os::Nanoseconds now) {
  // Destroying a queue pair discards its completions, and they may hold messages that were acknowledged.
  if (abandoned_.empty() || fetch_completions()) return false;
  for (Abandoned& entry : abandoned_)
    if (entry.deadline == 0) entry.deadline = now + drain_limit;
  return std::erase_if(abandoned_, [&](const Abandoned& entry) {
    if (!entry.pair->is_drained() && now < entry.deadline) return false;
    pairs_.extract(entry.pair->number()).mapped()->fail_remaining_work();
    return true;
  });
}

bool Rail::prepare_to_sleep(Wakeup& wakeup) {
  if (!is_open_) return true;
  if (!armed_) armed_ = ibv_req_notify_cq(completions.get(), 0) == 0;
  // Completions that came before the queue was armed raise no event.
  if (fetch_completions()) return false;
  wakeup.descriptors.push_back(channel->fd);
  wakeup.descriptors.push_back(port.context->async_fd);
  if (connector) wakeup.descriptors.push_back(connector->descriptor());
  if (!abandoned_.empty() || !armed_) wakeup.sleep_at_most(drain_limit / 4);
  return true;
}

bool Rail::woke() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  if (!armed_ || ibv().get_cq_event(channel.get(), &queue, &context) != 0) return false;
  ibv().ack_cq_events(queue, 1);
  armed_ = false;
  return true;
}

}  // namespace weft::verbs
