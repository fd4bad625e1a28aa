// The life cycle of a QueuePair: creating, connecting, stopping and destroying it.
#include <bit>

#include "os/random.hpp"
#include "transport/verbs/queue_pair.hpp"

namespace weft::verbs {
namespace {

constexpr Size widest_window = 64;
constexpr Size own_queue_window = 32;
// Credit returns in halves of the window, so at most two credit frames are in flight.
constexpr Size credit_frames = 2;
constexpr int deepest_reads = 16;
// On RoCE the step to RTR asks for the neighbour's MAC address, and times out after a second.
constexpr int route_attempts = 3;
constexpr std::uint32_t sequence_mask = 0xffffff;
constexpr std::uint8_t not_ready_delay = 12;  // 0.64 ms
constexpr std::uint8_t retry_for_ever = 7;    // a receiver may compute for as long as it likes

ibv_ah_attr route_to(const Rail& rail, const Path& path, const PortAddress& remote) {
  ibv_ah_attr route{};
  route.dlid = remote.lid;
  route.sl = static_cast<std::uint8_t>(rail.settings.verbs_service_level);
  route.port_num = rail.port.number;
  route.is_global = remote.technology == Technology::roce || remote.needs_global_route ||
                    rail.port.address.needs_global_route;
  if (!route.is_global) return route;
  std::memcpy(route.grh.dgid.raw, path.remote_gid.value.octets.data(), sizeof route.grh.dgid.raw);
  route.grh.sgid_index = rail.port.index_of(path.local_gid);
  route.grh.hop_limit = 64;
  route.grh.traffic_class = rail.port.traffic_class;
  return route;
}

std::uint8_t reads_served(const Rail& rail) {
  return static_cast<std::uint8_t>(std::min(rail.port.device.max_qp_rd_atom, deepest_reads));
}

}  // namespace

QueuePair::QueuePair(Rail& rail, const Path& path, Owner& owner)
    : rail_(rail),
      owner_(&owner),
      token_(os::random_value<std::uint64_t>()),
      receives_(rail.shared_receives.get()) {
  const Size deepest = rail.port.device.max_qp_wr;
  work_.resize(std::bit_floor(static_cast<std::size_t>(std::min(rail.budget.send_depth, deepest))));
  work_mask_ = work_.size() - 1;
  if (!receives_)
    own_receive_entries_ = std::min({rail.budget.receive_buffers, own_queue_window + credit_frames, deepest});
  if (own_receive_entries_ > rail.free_receive_entries)
    fail(ErrorClass::no_mem, "the completion queue has no space for one more peer's receive queue");
  create();

  ibv_qp_attr attributes{.qp_state = IBV_QPS_INIT};
  attributes.port_num = rail.port.number;
  attributes.pkey_index = path.local_partition;
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  modify(attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, "ibv_modify_qp to INIT");

  if (!receives_) {
    own_receives_ = std::make_unique<ReceiveQueue>(*pair_, rail.budget.frame_size, own_receive_entries_);
    receives_ = own_receives_.get();
  }
  window_ = static_cast<std::uint32_t>(std::min(receives_->capacity() - credit_frames, widest_window));
  rail.free_receive_entries -= own_receive_entries_;
  receives_->add_credit(window_ + credit_frames);
}

QueuePair::~QueuePair() {
  rail_.free_receive_entries += own_receive_entries_;
  receives_->add_credit(-(window_ + credit_frames));
}

// An adapter has no query for its inline limit, so a rail's first queue pair tries sizes from the largest
// down.
void QueuePair::create() {
  for (Size size = rail_.inline_size.value_or(most_inline); size >= rail_.inline_size.value_or(0);
       size -= 16) {
    ibv_qp_init_attr wanted{};
    wanted.send_cq = wanted.recv_cq = rail_.completions.get();
    wanted.srq = receives_ ? receives_->shared() : nullptr;
    wanted.qp_type = IBV_QPT_RC;
    wanted.cap.max_send_wr = static_cast<std::uint32_t>(work_.size());
    wanted.cap.max_recv_wr = static_cast<std::uint32_t>(own_receive_entries_);
    wanted.cap.max_send_sge = wanted.cap.max_recv_sge = 1;
    wanted.cap.max_inline_data = static_cast<std::uint32_t>(size);
    pair_.reset(ibv().create_qp(rail_.domain.get(), &wanted));
    if (!pair_) continue;
    rail_.inline_size = size;
    inline_size_ = std::min<Size>(wanted.cap.max_inline_data, most_inline);
    return;
  }
  fail_system("ibv_create_qp failed");
}

void QueuePair::modify(ibv_qp_attr& attributes, int mask, const char* step) {
  int error = ETIMEDOUT;
  for (int attempt = 0; attempt < route_attempts && error == ETIMEDOUT; ++attempt)
    error = ibv().modify_qp(pair_.get(), &attributes, IBV_QP_STATE | mask);
  require(error, step);
}

QueuePairInfo QueuePair::info(std::uint32_t mtu) const {
  return {.probe_address = reinterpret_cast<std::uintptr_t>(rail_.probe_page->data),
          .token = token_,
          .probe_key = rail_.probe_page->remote_key,
          .pair_number = number(),
          .mtu = mtu,
          .window = window_,
          .read_depth = reads_served(rail_),
          .largest_request = rail_.port.attributes.max_msg_sz};
}

void QueuePair::connect(const Path& path, const PortAddress& remote, const QueuePairInfo& peer_info,
                        std::uint32_t mtu, bool is_initiator) {
  const auto reads_issued = static_cast<std::uint8_t>(
      std::min<Size>({rail_.port.device.max_qp_init_rd_atom, peer_info.read_depth, deepest_reads}));
  peer_info_ = peer_info;
  if (rail_.connector) {
    iwarp_ = std::make_unique<IwarpConnector::Connection>();
    iwarp_->pair_number = number();
    iwarp_->token = is_initiator ? peer_info.token : token_;
    iwarp_->reads_in = reads_served(rail_);
    iwarp_->reads_out = reads_issued;
    if (is_initiator)
      return rail_.connector->connect(*iwarp_, {path.remote_gid.value, remote.listening_port});
    return rail_.connector->expect(*iwarp_);
  }

  ibv_qp_attr attributes{.qp_state = IBV_QPS_RTR};
  attributes.ah_attr = route_to(rail_, path, remote);
  attributes.path_mtu = static_cast<ibv_mtu>(std::countr_zero(mtu / 128));
  attributes.dest_qp_num = peer_info.pair_number;
  attributes.rq_psn = peer_info.token & sequence_mask;
  attributes.max_dest_rd_atomic = reads_served(rail_);
  attributes.min_rnr_timer = not_ready_delay;
  modify(attributes,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER,
         "finding the way to the other port (ibv_modify_qp to RTR)");

  attributes.qp_state = IBV_QPS_RTS;
  attributes.timeout = static_cast<std::uint8_t>(rail_.settings.verbs_timeout);
  attributes.retry_cnt = static_cast<std::uint8_t>(rail_.settings.verbs_retries);
  attributes.rnr_retry = retry_for_ever;
  attributes.sq_psn = token_ & sequence_mask;
  attributes.max_rd_atomic = reads_issued;
  modify(attributes,
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
         "ibv_modify_qp to RTS");
}

void QueuePair::on_iwarp_event() {
  if (!iwarp_ || stopped_) return;
  if (!iwarp_->failure.empty()) set_fault({Fault::Cause::no_answer, iwarp_->failure});
  owner_->request_advance();
}

void QueuePair::stop() {
  if (std::exchange(stopped_, true)) return;
  rail_.batch.post();
  ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
  ibv().modify_qp(pair_.get(), &attributes, IBV_QP_STATE);
  iwarp_.reset();
}

std::vector<FrameCopy> QueuePair::abandon() {
  stop();
  release_share_of_rail();
  rail_.on_abandoned(*this);
  std::vector<FrameCopy> unconfirmed;
  for (std::uint64_t request = confirmed_; request < posted_; ++request)
    if (const Work& work = work_at(request); work.kind == Work::Kind::message)
      unconfirmed.emplace_back(work.buffer->data, work.buffer->data + work.size);
  return unconfirmed;
}

// For the rail's shutdown, when the owner and the transfers' completions no longer exist.
void QueuePair::detach_owner() {
  owner_ = nullptr;
  for (Work& work : work_) work = {.buffer = work.buffer};
  stop();
}

bool QueuePair::is_drained() const {
  return last_reported_ >= last_signalled_ && (own_receives_ ? own_receives_->is_drained() : receives_ended_);
}

}  // namespace weft::verbs
