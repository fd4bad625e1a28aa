// Keeps buffers posted to a receive queue: a rail's shared one (SRQ), or that of a single queue pair.
#pragma once

#include "transport/verbs/buffers.hpp"

namespace weft::verbs {

class ReceiveQueue : NonMovable {
 public:
  // Makes a shared queue, which starts with part of its `capacity`.
  ReceiveQueue(ibv_pd& domain, Size frame_size, Size capacity);
  // For the queue of `pair`, which is filled at once.
  ReceiveQueue(ibv_qp& pair, Size frame_size, Size capacity);

  ibv_srq* shared() const { return shared_.get(); }
  Size capacity() const { return capacity_; }
  bool is_drained() const { return posted_ == 0; }

  // The ids of receives are odd and those of sends even, since a failed completion has no opcode.
  static bool is_receive(std::uint64_t id) { return id & 1; }
  PoolBuffer& take(std::uint64_t id) {
    --posted_;
    return *buffers_[id >> 1];
  }
  // After take(), once the contents have been used.
  void repost(std::uint64_t id) {
    to_repost_.push_back(id);
    if (to_repost_.size() >= batch_) post_waiting();
  }

  // Grows a shared queue, up to its capacity, to hold all that its senders have credit for. That cannot wait
  // until the queue runs low, because the program may be computing then.
  void add_credit(Size frames);

 private:
  void fill();
  void post_waiting();

  Size capacity_;
  Size posted_ = 0, credit_ = 0;
  std::size_t batch_ = 1;
  BufferPool pool_;
  std::vector<PoolBuffer*> buffers_;
  std::vector<std::uint64_t> to_repost_;
  ibv_qp* pair_ = nullptr;
  Owned<ibv_srq> shared_;
};

}  // namespace weft::verbs
