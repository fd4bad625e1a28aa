// One reliable connection (RC queue pair). It keeps every request until a completion confirms it, so that the
// messages that a failure leaves unconfirmed can be sent again.
#pragma once

#include "base/copy_bytes.hpp"
#include "transport/sequencing.hpp"
#include "transport/verbs/rail.hpp"

namespace weft::verbs {

// The wire format of a message, on a queue pair or over the control connection.
// The payload follows. A frame that ends before `header` only returns credit.
struct FrameHead {
  std::uint32_t sequence;  // numbers the messages of the link, whichever rail they take
  std::uint32_t consumed;  // the sender's CreditWindow::report() for this queue pair
  Header header;
};

inline constexpr Size head_size = sizeof(FrameHead);
inline constexpr Size credit_frame_size = offsetof(FrameHead, header);

using FrameCopy = std::vector<std::byte>;

// What the two ends exchange in order to connect their queue pairs.
struct QueuePairInfo {
  std::uint64_t probe_address = 0;
  std::uint64_t token = 0;  // random; its low bits are the first packet sequence number
  std::uint32_t probe_key = 0;
  std::uint32_t pair_number = 0;
  std::uint32_t mtu = 0;
  std::uint32_t window = 0;      // how many messages this end accepts before it returns credit
  std::uint32_t read_depth = 0;  // how many reads this end serves at a time
  std::uint32_t largest_request = 0;
};

// One work request's part of a read or a write.
struct Piece {
  bool is_write = false;
  std::byte* local = nullptr;
  Size size = 0;
  std::optional<std::uint32_t> local_key;  // without one, the data goes inline or through a buffer
  std::uint64_t remote = 0;
  std::uint32_t remote_key = 0;
};

class QueuePair : NonMovable {
 public:
  class Owner {
   public:
    virtual void on_frame(Bytes frame) = 0;
    // Space, credit, a confirmation or a fault has come.
    virtual void request_advance() = 0;

   protected:
    ~Owner() = default;
  };

  // In queue_pair_setup.cpp. The constructor and connect() throw on failure.
  QueuePair(Rail& rail, const Path& path, Owner& owner);
  void connect(const Path& path, const PortAddress& remote, const QueuePairInfo& peer_info, std::uint32_t mtu,
               bool is_initiator);
  QueuePairInfo info(std::uint32_t mtu) const;
  bool is_connected() const { return iwarp_ ? iwarp_->established : peer_info_.window > 0; }
  ~QueuePair();

  std::uint32_t number() const { return pair_->qp_num; }
  Size largest_request() const {
    return std::min(peer_info_.largest_request, rail_.port.attributes.max_msg_sz);
  }

  // A buffer for a frame, or null without space or credit. send_message() must follow, with at most `size`.
  PoolBuffer* reserve_message(Size size) {
    return credit_.credits(peer_info_.window) > 0 ? reserve_frame(size) : nullptr;
  }
  void send_message(PoolBuffer& buffer, Size size);
  // The fast path, for a message that can go inline and unsignalled. False if this one cannot.
  inline bool try_send_fast(std::uint32_t sequence, const Header& header, Bytes payload);
  // False if credit is due and there was no space to return it.
  bool return_credit();
  // Each is false if there is no space now. `done` is called from the rail's poll.
  bool start(const Piece& piece, Completion& done);
  // A write may complete before it has reached the peer's memory, and a read that follows it may not. start()
  // leaves that read out for a short write, so that one read confirms many.
  bool confirm_writes();
  bool probe();
  bool probe_packets_of(Size size);

  // Requests are numbered from 0; those below confirmed() have reached the peer.
  std::uint64_t posted() const { return posted_; }
  std::uint64_t confirmed() const { return confirmed_; }
  bool expects_completion() const { return last_signalled_ > confirmed_; }
  bool has_unconfirmed_messages() const { return last_message_ > confirmed_; }
  Size bytes_in_flight() const { return bytes_in_flight_; }  // of reads and writes
  bool has_worked() const { return has_worked_; }
  std::string describe(std::uint64_t request) const;
  // Stops counting a stalled connection's bytes and buffers against the rail, so that others can go on.
  void release_share_of_rail();

  const std::optional<Fault>& fault() const { return fault_; }
  void set_fault(Fault fault);
  // Stops the connection and leaves its destruction to the rail. Returns the sent messages that may not have
  // arrived. Messages already received are still delivered.
  std::vector<FrameCopy> abandon();

  // For the rail.
  void post_chain(ibv_send_wr& first) {
    if (const int error = ibv_post_send(pair_.get(), &first, &refused_)) [[unlikely]]
      on_post_error(error);
  }
  void on_sent(const ibv_wc& completion);
  void on_receive(const ibv_wc& completion);
  void on_last_receive() { receives_ended_ = true; }
  void on_iwarp_event();
  bool is_drained() const;
  void fail_remaining_work();
  void detach_owner();

 private:
  struct Work {
    enum class Kind : std::uint8_t { message, credit, read, write, probe };

    Kind kind = Kind::probe;
    bool is_in_flight = false;  // counted in Rail::bytes_in_flight
    std::uint32_t size = 0;
    PoolBuffer* buffer = nullptr;
    Completion* done = nullptr;
    std::byte* copy_to = nullptr;  // the destination of a read that goes through `buffer`
  };

  // Two entries, since a write and the read that confirms it are posted together.
  bool has_space() const {
    return !fault_ && posted_ - confirmed_ + 2 <= work_.size() && rail_.free_send_entries >= 2;
  }
  PoolBuffer* reserve_frame(Size size) {
    if (!has_space()) return nullptr;
    return (size <= inline_size_ ? rail_.inline_pool : rail_.send_pool).take();
  }
  // An unsignalled request holds its queue entry and buffer until a later one completes. So one is signalled
  // before a quarter of the send queue, or half of the rail's entries or buffers, is held.
  bool must_signal(const PoolBuffer* buffer) const {
    const BufferPool& buffers = rail_.send_pool;
    return posted_ - last_signalled_ >= work_.size() / 4 || !rail_.has_spare_send_entries() ||
           (buffer && buffer->pool == &buffers && buffers.available() < buffers.size() / 2);
  }
  Work& work_at(std::uint64_t request) { return work_[request & work_mask_]; }
  void on_post_error(int error);

  void create();
  void modify(ibv_qp_attr& attributes, int mask, const char* step);
  void stop();
  void send_frame(Work::Kind kind, PoolBuffer& buffer, Size size);
  ibv_send_wr& add(const Work& work, ibv_wr_opcode opcode, const ibv_sge& local, unsigned flags);
  void add_remote(const Work& work, const Piece& piece, unsigned flags);
  void add_confirming_read();
  Piece probe_piece(bool is_write, Size size) const;
  void finish_up_to(std::uint64_t end, bool success);

  Rail& rail_;
  Owner* owner_;
  QueuePairInfo peer_info_;
  std::uint64_t token_;
  Size inline_size_ = 0;

  std::vector<Work> work_;  // a ring, whose size is a power of two
  std::uint64_t work_mask_ = 0;
  std::uint64_t posted_ = 0, confirmed_ = 0;
  // One past the latest request that was signalled, that was a message, and that had a completion.
  std::uint64_t last_signalled_ = 0, last_message_ = 0, last_reported_ = 0;
  Size bytes_in_flight_ = 0;
  std::optional<Piece> last_byte_written_;  // until a read has been posted behind the write

  std::uint32_t window_ = 0;
  CreditWindow credit_;

  // Requests below this have space and credit, and need not be signalled.
  std::uint64_t fast_until_ = 0;
  ibv_sge fast_sge_{};
  ibv_send_wr fast_request_{
      .sg_list = &fast_sge_, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE};
  ibv_send_wr* refused_ = nullptr;

  std::optional<Fault> fault_;
  bool has_worked_ = false;
  bool stopped_ = false;
  bool receives_ended_ = false;

  Size own_receive_entries_ = 0;
  std::unique_ptr<ReceiveQueue> own_receives_;
  ReceiveQueue* receives_ = nullptr;
  Owned<ibv_qp> pair_;
  std::unique_ptr<IwarpConnector::Connection> iwarp_;
};

bool QueuePair::try_send_fast(std::uint32_t sequence, const Header& header, Bytes payload) {
  const Size size = head_size + std::ssize(payload);
  const std::uint64_t request = posted_;
  if (request >= fast_until_ || size > inline_size_) return false;
  if (!rail_.has_spare_send_entries() || rail_.batch.is_held()) return false;
  PoolBuffer* const buffer = rail_.inline_pool.take_without_growing();
  if (!buffer) return false;

  work_at(request) = {
      .kind = Work::Kind::message, .size = static_cast<std::uint32_t>(size), .buffer = buffer};
  last_message_ = posted_ = request + 1;
  ++credit_.sent;
  --rail_.free_send_entries;
  ++rail_.traffic.messages;
  rail_.traffic.bytes += std::ssize(payload);

  std::byte* const frame = buffer->data;
  fast_request_.wr_id = request << 1;
  fast_sge_.addr = reinterpret_cast<std::uintptr_t>(frame);
  fast_sge_.length = static_cast<std::uint32_t>(size);
  new (frame) FrameHead{sequence, credit_.report(), header};
  copy_bytes(frame + head_size, payload.data(), std::ssize(payload));
  post_chain(fast_request_);
  return true;
}

}  // namespace weft::verbs
