#include "transport/verbs/receive_queue.hpp"

#include <algorithm>
#include <array>

namespace weft::verbs {

constexpr Size first_shared_buffers = 128;
constexpr std::size_t receive_batch = 16;

ReceiveQueue::ReceiveQueue(ibv_pd& domain, Size frame_size, Size capacity)
    : capacity_(capacity), pool_(&domain, relaxed_access, frame_size, 0) {
  ibv_srq_init_attr wanted{.attr = {.max_wr = static_cast<std::uint32_t>(capacity), .max_sge = 1}};
  shared_ = own(ibv().create_srq(&domain, &wanted), "ibv_create_srq");
  pool_.require_buffers(std::min(capacity, first_shared_buffers));
  // Only a large queue reposts in batches; a small one cannot spare the buffers that would wait.
  if (pool_.size() == first_shared_buffers) batch_ = receive_batch;
  fill();
}

ReceiveQueue::ReceiveQueue(ibv_qp& pair, Size frame_size, Size capacity)
    : capacity_(capacity), pool_(pair.pd, relaxed_access, frame_size, 0), pair_(&pair) {
  pool_.require_buffers(capacity);
  fill();
}

void ReceiveQueue::add_credit(Size frames) {
  credit_ += frames;
  if (frames <= 0 || pool_.size() >= std::min(credit_ + static_cast<Size>(batch_), capacity_)) return;
  if (pool_.add(std::min(pool_.size(), capacity_ - pool_.size()))) fill();
}

void ReceiveQueue::fill() {
  while (PoolBuffer* buffer = pool_.take()) {
    to_repost_.push_back(buffers_.size() << 1 | 1);
    buffers_.push_back(buffer);
  }
  post_waiting();
}

void ReceiveQueue::post_waiting() {
  std::array<ibv_recv_wr, receive_batch> requests;
  std::array<ibv_sge, receive_batch> pieces;
  while (!to_repost_.empty()) {
    const std::size_t count = std::min(to_repost_.size(), receive_batch);
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint64_t id = to_repost_[to_repost_.size() - count + i];
      const PoolBuffer& buffer = *buffers_[id >> 1];
      pieces[i] = {reinterpret_cast<std::uintptr_t>(buffer.data),
                   static_cast<std::uint32_t>(pool_.buffer_size()), buffer.local_key};
      requests[i] = {id, i + 1 < count ? &requests[i + 1] : nullptr, &pieces[i], 1};
    }
    to_repost_.resize(to_repost_.size() - count);
    // Only a broken queue refuses a post, and its completions and events report that.
    ibv_recv_wr* refused = nullptr;
    const int error = shared_ ? ibv_post_srq_recv(shared_.get(), requests.data(), &refused)
                              : ibv_post_recv(pair_, requests.data(), &refused);
    if (error == 0) posted_ += static_cast<Size>(count);
  }
}

}  // namespace weft::verbs
