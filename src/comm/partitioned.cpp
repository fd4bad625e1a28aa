#include "comm/partitioned.hpp"

#include <algorithm>

#include "base/checked.hpp"
#include "comm/contexts.hpp"
#include "p2p/endpoint.hpp"

namespace weft {
namespace {

// The set-up message. It outlives a request that is freed early, so that later requests still match in order.
class PartitionSetup final : public Counted, Request::Listener {
 public:
  struct Parameters {
    ContextId context{};
    Size partitions = 0;
    Size bytes_each = 0;
  };

  explicit PartitionSetup(Communicator& comm)
      : team(new Team(comm.endpoint, comm.group, comm.rank,
                      derive_context(comm.context, ContextPurpose::partitions))) {
    team->scope = comm.scope;
  }

  void track(RequestPtr transfer) {
    request = std::move(transfer);
    if (!request || request->is_done()) return;
    request->notify(*this);
    self_while_pending_ = Ref(this);
  }

  const Ref<Team> team;
  Parameters parameters;
  RequestPtr request;
  Task* waiting_task = nullptr;  // scheduled when the message arrives

 private:
  void on_done(Request&) override {
    if (waiting_task) team->endpoint.progress.schedule(*waiting_task);
    const Ref<PartitionSetup> last_use = std::move(self_while_pending_);
  }

  Ref<PartitionSetup> self_while_pending_;
};

// Common to sender and receiver. An Activation is the request of one MPI_Start; it completes when all send
// partitions have been transferred.
class PartitionedBase : public Partitioned, Request::Listener {
 protected:
  class Activation final : public Request {
   public:
    explicit Activation(PartitionedBase& owner) : owner_(&owner) {}
    ~Activation() override {
      if (owner_->activation_ == this) owner_->activation_ = nullptr;
    }
    void describe(WaitRecord& record) const override { owner_->describe(record); }

   private:
    const Ref<PartitionedBase> owner_;
  };

  PartitionedBase(Communicator& comm, const Buffer& first, int partitions, int peer, int tag)
      : comm_(&comm),
        endpoint_(comm.endpoint),
        buffer_(first.elements(0, checked_multiply(first.count, partitions))),
        type_(first.type),
        partitions_(partitions),
        peer_(peer),
        tag_(tag),
        setup_(make_ref<PartitionSetup>(comm)) {}

  RequestPtr activate() {
    assert(!is_under_way());
    activation_ = new (endpoint_.pool) Activation(*this);
    return RequestPtr(activation_);
  }
  bool is_under_way() const { return activation_ && !activation_->is_done(); }

  // Needs `setup_->parameters`. `pending_` counts one extra, which the caller completes after its own set-up.
  void expect_partitions() {
    pending_ = setup_->parameters.partitions + 1;
    if (!data_team_)
      data_team_ = make_ref<Team>(endpoint_, comm_->group, comm_->rank, setup_->parameters.context);
    data_team_->scope = comm_->scope;
    transfers_.clear();
    transfers_.resize(setup_->parameters.partitions);
  }
  void track(int partition, RequestPtr transfer) {
    if (!transfer) return complete_pending();
    Request& request = *(transfers_[partition] = std::move(transfer));
    if (request.is_done())
      on_done(request);
    else
      request.notify(*this);
  }
  // May destroy this object.
  void complete_pending(Size count = 1) {
    assert(activation_ && count <= pending_);
    if ((pending_ -= count) == 0) activation_->complete();
  }

  void check_partition(int partition) const {
    if (partition < 0 || partition >= partitions_)
      fail(ErrorClass::arg, "there is no partition {}: the request has {}", partition, partitions_);
  }

  virtual void describe(WaitRecord& record) const {
    for (const RequestPtr& transfer : transfers_)
      if (transfer && !transfer->is_done()) return transfer->describe(record);
  }
  virtual void on_partition_done(const Status&) {}

  const CommunicatorRef comm_;
  Endpoint& endpoint_;
  const Buffer buffer_;
  const Ref<const Datatype> type_;  // keeps the datatype of `buffer_` alive
  const int partitions_;
  const int peer_;
  const int tag_;
  const Ref<PartitionSetup> setup_;
  Ref<Team> data_team_;
  Activation* activation_ = nullptr;
  std::vector<RequestPtr> transfers_;  // for each of the sender's partitions

 private:
  void on_done(Request& transfer) override {
    if (transfer.error())
      activation_->set_error(*transfer.error());
    else
      on_partition_done(transfer.status);
    complete_pending();
  }

  Size pending_ = 0;
};

class PartitionedSend final : public PartitionedBase {
 public:
  PartitionedSend(Communicator& comm, const Buffer& first, int partitions, int to, int tag)
      : PartitionedBase(comm, first, partitions, to, tag), count_each_(first.count) {
    setup_->parameters = {comm.unique_context(), partitions, first.size()};
    setup_->track(endpoint_.messenger.start_send({*setup_->team, to, tag}, Buffer::of(setup_->parameters)));
  }

  RequestPtr start() override {
    RequestPtr activation = activate();
    is_ready_.assign(partitions_, false);
    expect_partitions();
    complete_pending();
    return activation;
  }

  void mark_ready(int partition) override {
    check_partition(partition);
    if (!activation_) fail(ErrorClass::request, "the request has not been started");
    if (is_ready_[partition]) fail(ErrorClass::arg, "partition {} has been marked ready already", partition);
    const Buffer data = buffer_.elements(partition * count_each_, count_each_);
    RequestPtr transfer =
        endpoint_.messenger.start_send({*data_team_, peer_, partition}, data, {.is_nonblocking = true});
    if (transfer) endpoint_.progress_thread.expect_work();
    is_ready_[partition] = true;
    track(partition, std::move(transfer));
  }

 private:
  void describe(WaitRecord& record) const override {
    const Size unready = std::find(is_ready_.begin(), is_ready_.end(), false) - is_ready_.begin();
    if (unready == std::ssize(is_ready_) || peer_ == no_process) return PartitionedBase::describe(record);
    record.needs.push_back({Need::Kind::partition, comm_.get(), peer_, tag_, unready});
  }

  const Size count_each_;
  std::vector<bool> is_ready_;
};

class PartitionedReceive final : public PartitionedBase, Task {
 public:
  PartitionedReceive(Communicator& comm, const Buffer& first, int partitions, int from, int tag)
      : PartitionedBase(comm, first, partitions, from, tag), bytes_each_(first.size()) {
    setup_->track(
        endpoint_.messenger.start_receive({*setup_->team, from, tag}, Buffer::of(setup_->parameters)));
  }

  RequestPtr start() override {
    RequestPtr activation = activate();
    activation->status = {peer_, peer_ == no_process ? any_tag : tag_};
    if (setup_->request->is_done())
      run();
    else
      setup_->waiting_task = this;
    return activation;
  }

  bool has_arrived(int partition) const override {
    check_partition(partition);
    if (!is_under_way()) return true;
    const Size sent_each = setup_->parameters.bytes_each;
    if (setup_->waiting_task || sent_each == 0) return false;
    const Size end = std::min(divide_up((partition + 1) * bytes_each_, sent_each), std::ssize(transfers_));
    for (Size i = partition * bytes_each_ / sent_each; i < end; ++i)
      if (!transfers_[i] || !transfers_[i]->is_done()) return false;
    return true;
  }

 private:
  bool may_run_in_background() const override { return true; }
  void run() override {
    setup_->waiting_task = nullptr;
    const Size partitions = setup_->parameters.partitions;
    int posted = 0;
    try {
      expect_partitions();
      setup_->request->throw_if_failed();
      if (!staging_ && splits_elements()) staging_.reset(new std::byte[buffer_.size()]);
      for (; posted < partitions; ++posted)
        track(posted,
              endpoint_.messenger.start_receive({*data_team_, peer_, posted}, receive_buffer(posted)));
    } catch (const std::exception&) {
      // The activation fails, but completes only after the posted receives have stopped writing.
      activation_->set_error(current_error());
      for (int i = 0; i < posted; ++i)
        if (!transfers_[i]->is_done()) transfers_[i]->cancel();
    }
    complete_pending(partitions - posted + 1);
  }

  // If a send partition ends inside an element, the data is received into `staging_` and unpacked from there.
  bool splits_elements() const {
    return type_->size() == 0 || setup_->parameters.bytes_each % type_->size() != 0;
  }
  // Clamped to the receive buffer, so that a longer message is reported as truncated.
  Size offset_of(Size sent_partition) const {
    return std::min(sent_partition * setup_->parameters.bytes_each, buffer_.size());
  }
  Buffer receive_buffer(Size sent_partition) const {
    const Size offset = offset_of(sent_partition);
    const Size bytes = offset_of(sent_partition + 1) - offset;
    if (staging_) return Buffer::of_bytes(staging_.get() + offset, bytes);
    return buffer_.elements(offset / type_->size(), bytes / type_->size());
  }

  void on_partition_done(const Status& status) override {
    activation_->status.bytes += status.bytes;
    if (!staging_ || status.bytes == 0) return;
    const Size offset = offset_of(status.tag);
    buffer_.copy_in(offset, staging_.get() + offset, status.bytes);
  }

  void describe(WaitRecord& record) const override {
    if (setup_->waiting_task)
      record.needs.push_back({Need::Kind::message, comm_.get(), peer_, tag_});
    else
      PartitionedBase::describe(record);
  }

  const Size bytes_each_;
  std::unique_ptr<std::byte[]> staging_;
};

}  // namespace

Ref<Partitioned> Partitioned::sender(Communicator& comm, const Buffer& first, int partitions, int to,
                                     int tag) {
  return make_ref<PartitionedSend>(comm, first, partitions, to, tag);
}

Ref<Partitioned> Partitioned::receiver(Communicator& comm, const Buffer& first, int partitions, int from,
                                       int tag) {
  return make_ref<PartitionedReceive>(comm, first, partitions, from, tag);
}

void Partitioned::mark_ready(int) {
  fail(ErrorClass::request, "the request receives, but only one from MPI_Psend_init has partitions to mark");
}

bool Partitioned::has_arrived(int) const {
  fail(ErrorClass::request, "the request sends, but partitions arrive only at one from MPI_Precv_init");
}

}  // namespace weft
