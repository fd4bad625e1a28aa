#include "comm/partitioned.hpp"

#include <algorithm>
#include <memory>
#include <vector>

#include "base/checked.hpp"
#include "comm/contexts.hpp"
#include "datatype/cursor.hpp"
#include "p2p/endpoint.hpp"

namespace weft {
namespace {

// Keeps itself alive while it travels, so that freeing one end early does not upset the order of matching.
class Greeting final : public Counted, Request::Listener {
 public:
  struct Terms {
    ContextId context{};
    Size partitions = 0;
    Size bytes_each = 0;
  };

  explicit Greeting(Communicator& comm)
      : venue(new Team(comm.endpoint, comm.group, comm.rank,
                       derive_context(comm.context, Purpose::partitions))) {}

  void follow(RequestPtr transfer) {
    request = std::move(transfer);
    if (!request || request->is_done()) return;
    request->notify(*this);
    while_travelling_ = Ref(this);
  }

  const Ref<Team> venue;
  Terms terms;
  RequestPtr request;
  Task* follower = nullptr;  // scheduled on arrival

 private:
  void on_done(Request&) override {
    if (follower) venue->endpoint.progress.schedule(*follower);
    const Ref<Greeting> last_use = std::move(while_travelling_);
  }

  Ref<Greeting> while_travelling_;
};

// What both ends have in common: a round is done when all of the sender's partitions have moved.
class End : public Partitioned, Request::Listener {
 protected:
  class Round final : public Request {
   public:
    explicit Round(End& end) : end_(&end) {}
    ~Round() override {
      if (end_->round_ == this) end_->round_ = nullptr;
    }
    void describe(WaitRecord& record) const override { end_->describe(record); }

   private:
    const Ref<End> end_;
  };

  End(Communicator& comm, const Buffer& first, int partitions, int peer, int tag)
      : comm_(&comm),
        endpoint_(comm.endpoint),
        whole_{first.base, checked_multiply(first.count, partitions), first.type},
        type_(first.type),
        partitions_(partitions),
        peer_(peer),
        tag_(tag),
        greeting_(make_ref<Greeting>(comm)) {}

  RequestPtr open_round() {
    round_ = new (endpoint_.pool) Round(*this);
    return RequestPtr(round_);
  }
  bool is_under_way() const { return round_ && !round_->is_done(); }

  // Once the terms are known. One more than the partitions is open, until `settle` says that all is set up.
  void expect_partitions() {
    open_ = greeting_->terms.partitions + 1;
    if (!channel_) channel_ = make_ref<Team>(endpoint_, comm_->group, comm_->rank, greeting_->terms.context);
    transfers_.clear();
    transfers_.resize(greeting_->terms.partitions);
  }
  void track(int partition, RequestPtr transfer) {
    if (!transfer) return settle();
    Request& request = *(transfers_[partition] = std::move(transfer));
    if (request.is_done())
      on_done(request);
    else
      request.notify(*this);
  }
  // May be the end of this object.
  void settle(Size count = 1) {
    if ((open_ -= count) == 0) round_->complete();
  }

  Buffer elements(Size first, Size count) const {
    return {Buffer::displace(whole_.base, first * type_->extent()), count, type_.get()};
  }
  void check_partition(int partition) const {
    if (partition < 0 || partition >= partitions_)
      fail(ErrorClass::arg, "there is no partition {}: the request has {}", partition, partitions_);
  }

  virtual void describe(WaitRecord& record) const {
    for (const RequestPtr& transfer : transfers_)
      if (transfer && !transfer->is_done()) return transfer->describe(record);
  }
  virtual void on_moved(const Status&) {}

  const CommunicatorRef comm_;
  Endpoint& endpoint_;
  const Buffer whole_;
  const Ref<const Datatype> type_;
  const int partitions_;
  const int peer_;
  const int tag_;
  const Ref<Greeting> greeting_;
  Ref<Team> channel_;
  Round* round_ = nullptr;
  std::vector<RequestPtr> transfers_;  // for each of the sender's partitions

 private:
  void on_done(Request& transfer) override {
    if (transfer.error())
      round_->set_error(*transfer.error());
    else
      on_moved(transfer.status);
    settle();
  }

  Size open_ = 0;
};

class SendingEnd final : public End {
 public:
  SendingEnd(Communicator& comm, const Buffer& first, int partitions, int to, int tag)
      : End(comm, first, partitions, to, tag), count_each_(first.count) {
    greeting_->terms = {comm.invent_context(), partitions, first.size()};
    greeting_->follow(
        endpoint_.messenger.start_send({*greeting_->venue, to, tag}, Buffer::of(greeting_->terms)));
  }

  RequestPtr start() override {
    RequestPtr round = open_round();
    is_ready_.assign(partitions_, false);
    expect_partitions();
    settle();
    return round;
  }

  void mark_ready(int partition) override {
    check_partition(partition);
    if (!round_) fail(ErrorClass::request, "the request has not been started");
    if (is_ready_[partition]) fail(ErrorClass::arg, "partition {} has been marked ready already", partition);
    const Buffer data = elements(partition * count_each_, count_each_);
    RequestPtr transfer = endpoint_.messenger.start_send({*channel_, peer_, partition}, data);
    is_ready_[partition] = true;
    track(partition, std::move(transfer));
  }

 private:
  const Size count_each_;
  std::vector<bool> is_ready_;
};

class ReceivingEnd final : public End, Task {
 public:
  ReceivingEnd(Communicator& comm, const Buffer& first, int partitions, int from, int tag)
      : End(comm, first, partitions, from, tag), bytes_each_(first.size()) {
    greeting_->follow(
        endpoint_.messenger.start_receive({*greeting_->venue, from, tag}, Buffer::of(greeting_->terms)));
  }

  RequestPtr start() override {
    RequestPtr round = open_round();
    round->status = {peer_, peer_ == no_process ? any_tag : tag_};
    if (greeting_->request->is_done())
      run();
    else
      greeting_->follower = this;
    return round;
  }

  bool has_arrived(int partition) const override {
    check_partition(partition);
    if (!is_under_way()) return true;
    const Size sent_each = greeting_->terms.bytes_each;
    if (greeting_->follower || sent_each == 0) return false;
    const Size end = std::min(divide_up((partition + 1) * bytes_each_, sent_each), std::ssize(transfers_));
    for (Size i = partition * bytes_each_ / sent_each; i < end; ++i)
      if (!transfers_[i] || !transfers_[i]->is_done()) return false;
    return true;
  }

 private:
  void run() override {
    greeting_->follower = nullptr;
    const Size partitions = greeting_->terms.partitions;
    int posted = 0;
    try {
      expect_partitions();
      greeting_->request->throw_if_failed();
      if (!staging_ && splits_elements()) staging_.reset(new std::byte[whole_.size()]);
      for (; posted < partitions; ++posted)
        track(posted, endpoint_.messenger.start_receive({*channel_, peer_, posted}, receive_buffer(posted)));
    } catch (const std::exception&) {
      // The round fails, but lasts until the posted receives have stopped writing to the buffer.
      round_->set_error(current_error());
      for (int i = 0; i < posted; ++i)
        if (!transfers_[i]->is_done()) transfers_[i]->cancel();
    }
    settle(partitions - posted + 1);
  }

  // Then partitions land in packed form, and are unpacked as they come.
  bool splits_elements() const {
    return type_->size() == 0 || greeting_->terms.bytes_each % type_->size() != 0;
  }
  // Cut to this end's buffer, so that a sender with more to give causes a truncation.
  Size offset_of(Size sent_partition) const {
    return std::min(sent_partition * greeting_->terms.bytes_each, whole_.size());
  }
  Buffer receive_buffer(Size sent_partition) const {
    const Size offset = offset_of(sent_partition);
    const Size bytes = offset_of(sent_partition + 1) - offset;
    if (staging_) return Buffer::of_bytes(staging_.get() + offset, bytes);
    return elements(offset / type_->size(), bytes / type_->size());
  }

  void on_moved(const Status& status) override {
    round_->status.bytes += status.bytes;
    if (!staging_ || status.bytes == 0) return;
    const Size offset = offset_of(status.tag);
    Cursor(whole_, offset).unpack(staging_.get() + offset, status.bytes);
  }

  void describe(WaitRecord& record) const override {
    if (greeting_->follower)
      record.needs.push_back({Need::Kind::message, comm_.get(), peer_, tag_});
    else
      End::describe(record);
  }

  const Size bytes_each_;
  std::unique_ptr<std::byte[]> staging_;
};

}  // namespace

Ref<Partitioned> Partitioned::sender(Communicator& comm, const Buffer& first, int partitions, int to,
                                     int tag) {
  return make_ref<SendingEnd>(comm, first, partitions, to, tag);
}

Ref<Partitioned> Partitioned::receiver(Communicator& comm, const Buffer& first, int partitions, int from,
                                       int tag) {
  return make_ref<ReceivingEnd>(comm, first, partitions, from, tag);
}

void Partitioned::mark_ready(int) {
  fail(ErrorClass::request, "the request receives, but only one from MPI_Psend_init has partitions to mark");
}

bool Partitioned::has_arrived(int) const {
  fail(ErrorClass::request, "the request sends, but partitions arrive only at one from MPI_Precv_init");
}

}  // namespace weft
