// The data path of a QueuePair: posting requests, credits and completions.
#include "transport/verbs/queue_pair.hpp"

namespace weft::verbs {
namespace {

ibv_sge scatter_entry(const std::byte* data, Size size, std::uint32_t key) {
  return {reinterpret_cast<std::uintptr_t>(data), static_cast<std::uint32_t>(size), key};
}

}  // namespace

ibv_send_wr& QueuePair::add(const Work& work, ibv_wr_opcode opcode, const ibv_sge& local, unsigned flags) {
  assert(posted_ - confirmed_ < work_.size() && rail_.free_send_entries > 0);
  ibv_send_wr& request = rail_.batch.add(*this);
  request.wr_id = posted_ << 1;
  request.opcode = opcode;
  request.send_flags = flags;
  *request.sg_list = local;
  work_at(posted_++) = work;
  --rail_.free_send_entries;
  if (flags & IBV_SEND_SIGNALED) last_signalled_ = posted_;
  return request;
}

void QueuePair::add_remote(const Work& work, const Piece& piece, unsigned flags) {
  ibv_send_wr& request = add(work, piece.is_write ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
                             scatter_entry(piece.local, piece.size, piece.local_key.value_or(0)), flags);
  request.wr.rdma.remote_addr = piece.remote;
  request.wr.rdma.rkey = piece.remote_key;
}

void QueuePair::on_post_error(int error) {
  set_fault({Fault::Cause::adapter, "ibv_post_send failed: " + errno_text(error)});
}

void QueuePair::send_frame(Work::Kind kind, PoolBuffer& buffer, Size size) {
  const std::uint32_t consumed = credit_.report();
  std::memcpy(buffer.data + offsetof(FrameHead, consumed), &consumed, sizeof consumed);

  // Only a read can confirm an earlier write, or on iWARP a send, which completes before it has arrived.
  const bool signals = must_signal(&buffer), needs_read = signals && (iwarp_ || last_byte_written_);
  const unsigned flags =
      (size <= inline_size_ ? IBV_SEND_INLINE : 0) | (signals && !needs_read ? IBV_SEND_SIGNALED : 0);
  add({.kind = kind, .size = static_cast<std::uint32_t>(size), .buffer = &buffer}, IBV_WR_SEND,
      scatter_entry(buffer.data, size, buffer.local_key), flags);
  if (needs_read) add_confirming_read();
  rail_.batch.submit();
}

void QueuePair::send_message(PoolBuffer& buffer, Size size) {
  assert(credit_.credits(peer_info_.window) > 0);
  ++credit_.sent;
  last_message_ = posted_ + 1;
  ++rail_.traffic.messages;
  rail_.traffic.bytes += size - head_size;
  send_frame(Work::Kind::message, buffer, size);
  if (fault_) return;
  fast_until_ = std::min({confirmed_ + work_.size() - 1, last_signalled_ + work_.size() / 4,
                          posted_ + static_cast<std::uint64_t>(credit_.credits(peer_info_.window))});
}

bool QueuePair::return_credit() {
  if (!credit_.is_report_due(window_)) return true;
  PoolBuffer* buffer = reserve_frame(credit_frame_size);
  if (buffer) send_frame(Work::Kind::credit, *buffer, credit_frame_size);
  return buffer != nullptr;
}

bool QueuePair::start(const Piece& piece, Completion& done) {
  if (!has_space()) return false;
  Work work{.kind = piece.is_write ? Work::Kind::write : Work::Kind::read,
            .is_in_flight = true,
            .size = static_cast<std::uint32_t>(piece.size),
            .done = &done};
  Piece direct = piece;
  const bool is_inline = piece.is_write && piece.size <= inline_size_;
  if (!piece.local_key && !is_inline) {
    work.buffer = rail_.send_pool.take();
    if (!work.buffer) return false;
    direct.local = work.buffer->data;
    direct.local_key = work.buffer->local_key;
    if (piece.is_write)
      std::memcpy(direct.local, piece.local, piece.size);
    else
      work.copy_to = piece.local;
  }
  if (piece.is_write) {
    add_remote(work, direct, is_inline ? IBV_SEND_INLINE : 0);
    last_byte_written_ = probe_piece(false, 1);
    last_byte_written_->remote = piece.remote + piece.size - 1;
    last_byte_written_->remote_key = piece.remote_key;
    if (piece.size >= least_timed || must_signal(work.buffer)) add_confirming_read();
  } else {
    add_remote(work, direct, IBV_SEND_SIGNALED);
    last_byte_written_.reset();
  }
  bytes_in_flight_ += piece.size;
  rail_.bytes_in_flight += piece.size;
  rail_.traffic.bytes += piece.size;
  rail_.batch.submit();
  return true;
}

void QueuePair::add_confirming_read() {
  add_remote({.size = 1}, std::exchange(last_byte_written_, {}).value_or(probe_piece(false, 1)),
             IBV_SEND_SIGNALED);
}

// has_space() has kept an entry of the send queue for this read.
bool QueuePair::confirm_writes() {
  if (!last_byte_written_ || fault_) return true;
  if (rail_.free_send_entries == 0) return false;
  add_confirming_read();
  rail_.batch.submit();
  return true;
}

Piece QueuePair::probe_piece(bool is_write, Size size) const {
  const PoolBuffer& page = *rail_.probe_page;
  return {is_write, page.data, size, page.local_key, peer_info_.probe_address, peer_info_.probe_key};
}

bool QueuePair::probe() {
  if (!has_space()) return false;
  add_confirming_read();
  rail_.batch.submit();
  return true;
}

bool QueuePair::probe_packets_of(Size size) {
  if (!has_space()) return false;
  const Work work{.size = static_cast<std::uint32_t>(size)};
  add_remote(work, probe_piece(true, size), 0);
  add_remote(work, probe_piece(false, size), IBV_SEND_SIGNALED);
  rail_.batch.submit();
  return true;
}

void QueuePair::on_sent(const ibv_wc& completion) {
  const std::uint64_t request = completion.wr_id >> 1;
  if (request < confirmed_ || request >= posted_) return;
  last_reported_ = request + 1;
  if (completion.status != IBV_WC_SUCCESS)
    return set_fault(Fault::of_completion(completion, describe(request)));
  finish_up_to(request + 1, true);
}

void QueuePair::finish_up_to(std::uint64_t end, bool success) {
  assert(end <= posted_);
  for (; confirmed_ < end; ++confirmed_) {
    const Work& work = work_at(confirmed_);
    ++rail_.free_send_entries;
    has_worked_ |= success && work.kind != Work::Kind::probe;
    if (work.is_in_flight) rail_.bytes_in_flight -= work.size;
    if (work.copy_to && success) std::memcpy(work.copy_to, work.buffer->data, work.size);
    if (work.buffer) work.buffer->release();
    if (!work.done) continue;
    bytes_in_flight_ -= work.size;
    work.done->on_transferred(success);
  }
  if (owner_) owner_->request_advance();
}

void QueuePair::fail_remaining_work() {
  // The adapter may touch the requests' memory until the queue pair is destroyed.
  pair_.reset();
  finish_up_to(posted_, false);
}

void QueuePair::on_receive(const ibv_wc& completion) {
  const PoolBuffer& buffer = receives_->take(completion.wr_id);
  bool is_message = false;
  if (completion.status != IBV_WC_SUCCESS) {
    set_fault(Fault::of_completion(completion, "a receive"));
  } else if (owner_ && completion.byte_len >= credit_frame_size) {
    credit_.on_report(reinterpret_cast<const FrameHead*>(buffer.data)->consumed);
    has_worked_ = true;
    owner_->request_advance();
    is_message = completion.byte_len >= head_size;
    if (is_message) owner_->on_frame(bytes_at(buffer.data, completion.byte_len));
  }
  if (!own_receives_ || !(fault_ || stopped_)) receives_->repost(completion.wr_id);
  credit_.consumed += is_message;
}

void QueuePair::set_fault(Fault fault) {
  if (stopped_) return;
  if (!fault_ || (fault_->cause == Fault::Cause::flushed && fault.cause != Fault::Cause::flushed))
    fault_ = std::move(fault);
  fast_until_ = 0;
  rail_.note_failure();
  owner_->request_advance();
}

std::string QueuePair::describe(std::uint64_t request) const {
  constexpr std::array kinds{"a message", "a credit message", "a read", "a write", "a probe"};
  const Work& work = work_[request & work_mask_];
  const Size size = work.size - (work.kind == Work::Kind::message ? head_size : 0);
  return fmt::format("{} of {} byte{}", kinds[static_cast<std::size_t>(work.kind)], size,
                     size == 1 ? "" : "s");
}

void QueuePair::release_share_of_rail() {
  Size buffers_held = 0;
  for (std::uint64_t request = confirmed_; request < posted_; ++request) {
    Work& work = work_at(request);
    if (std::exchange(work.is_in_flight, false)) rail_.bytes_in_flight -= work.size;
    buffers_held += work.buffer && work.buffer->pool == &rail_.send_pool;
  }
  if (!stopped_ && buffers_held > 0 && rail_.send_pool.available() == 0) rail_.send_pool.add(buffers_held);
}

}  // namespace weft::verbs
