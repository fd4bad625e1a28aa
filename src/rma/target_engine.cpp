#include "rma/target_engine.hpp"

#include "p2p/stream.hpp"

namespace weft::rma {
namespace {

class StreamedReply final : public Stream, public Pooled {
 public:
  StreamedReply(const Link& link, const RmaHeader& header, const Buffer& data)
      : Stream(data_, 0, data.size(), Sizes::whole_messages(link)), header_(header), data_(data) {}

 private:
  Header header_at(Size) const override { return to_header(header_); }
  void on_end(const Error*, bool) override { delete this; }

  const RmaHeader header_;
  const Buffer data_;
};

bool is_one_block(Runs runs) { return runs.size() == 1 && runs[0].count == 1; }

MutableBytes scratch(std::vector<std::byte>& space, Size size) {
  if (static_cast<Size>(space.size()) < size) space.resize(size);
  return mutable_bytes_at(space.data(), size);
}

}  // namespace

// A driver copies host memory too, so any device will do for runs of which only some are on one.
Device* TargetEngine::device_of(Runs runs) const {
  if (!regions_.may_be_on_device()) return nullptr;
  for (const Run& run : runs)
    for (Size block = 0; block < run.count; ++block)
      if (Device* device = regions_.device_at(run.address_of(block))) return device;
  return nullptr;
}

// For a run of one block.
Buffer TargetEngine::buffer_at(const Run& run, const Datatype& type) const {
  return {pointer_to(run.address), run.length / type.size(), &type, regions_.device_at(run.address)};
}

std::byte* TargetEngine::receive_buffer(const RmaHeader& header, Size size) const {
  const bool is_in_place = header.action == Action::put && !header.has_run_list &&
                           regions_.covers(header.address, size) && !regions_.device_at(header.address);
  return is_in_place ? pointer_to(header.address) : nullptr;
}

void TargetEngine::serve(Peer& origin, const RmaHeader& header, Bytes payload) {
  if (!header.has_run_list) {
    const auto size = static_cast<Size>(payload.size());
    const Run only{header.address, header.action == Action::compare_and_swap ? size / 2 : size};
    serve(origin, header, Runs(&only, size > 0 ? 1 : 0), payload);
  } else {
    const std::size_t list_size = header.address * sizeof(Run);
    runs_.resize(header.address);
    std::memcpy(runs_.data(), payload.data(), list_size);
    serve(origin, header, runs_, payload.subspan(list_size));
  }
  if (header.wants_ack) reply(origin, Action::ack, {});
}

void TargetEngine::serve(Peer& origin, const RmaHeader& header, Runs runs, Bytes data) {
  if (const std::optional<Run> outside = regions_.first_outside(runs)) [[unlikely]]
    return reply(origin, Action::range_error,
                 bytes_of(RangeError{outside->address, outside->length, header.action}));
  switch (header.action) {
    case Action::put:
      if (address_of(data.data()) != header.address) scatter(data.data(), runs, device_of(runs));
      return;
    case Action::get: return get(origin, runs);
    case Action::accumulate:
    case Action::get_accumulate: return accumulate(origin, header, runs, data);
    case Action::compare_and_swap: return compare_and_swap(origin, runs[0], data);
    case Action::locate: return locate(origin, runs);
    case Action::offer: return offer(origin);
    default: return reply(origin, Action::reply, {});
  }
}

void TargetEngine::get(Peer& origin, Runs runs) {
  if (!is_one_block(runs)) {
    const MutableBytes fetched = scratch(fetched_, size_of(runs));
    gather(runs, device_of(runs), fetched.data());
    return reply(origin, Action::reply, fetched);
  }
  const RmaHeader header = reply_header(Action::reply);
  const Buffer data = buffer_at(runs[0]);
  if (data.device || !send_at_once(origin, header, *data.host_bytes()))
    team_.endpoint.peers.send(origin, *new (team_.endpoint.pool) StreamedReply(origin.link, header, data));
}

void TargetEngine::accumulate(Peer& origin, const RmaHeader& header, Runs runs, Bytes data) {
  const bool fetches = header.action == Action::get_accumulate;
  const MutableBytes fetched = scratch(fetched_, fetches ? size_of(runs) : 0);
  {
    const SpinlockUser::Hold hold(spinlocks_, memory_.own_view().spinlock);
    if (fetches) gather(runs, device_of(runs), fetched.data());
    if (header.op == OpId::replace)
      scatter(data.data(), runs, device_of(runs));
    else if (header.op != OpId::no_op)
      combine(header, runs, data);
  }
  if (fetches) reply(origin, Action::reply, fetched);
}

// A list of runs has no type information, and may split a pair type at its padding. So unless the runs are a
// plain array, the values are gathered, combined in packed form and scattered back.
void TargetEngine::combine(const RmaHeader& header, Runs runs, Bytes data) {
  const Datatype& type = Datatype::predefined(header.type);
  const auto size = static_cast<Size>(data.size());
  if (is_one_block(runs) && type.is_dense())
    return Operation::predefined(header.op).accumulate(data.data(), buffer_at(runs[0], type), 0, size);

  std::byte* packed = scratch(packed_, size).data();
  gather(runs, device_of(runs), packed);
  find_kernel(header.op, header.type)(data.data(), packed, packed, size);
  scatter(packed, runs, device_of(runs));
}

void TargetEngine::compare_and_swap(Peer& origin, const Run& place, Bytes data) {
  const MutableBytes before = scratch(fetched_, place.length);
  {
    const SpinlockUser::Hold hold(spinlocks_, memory_.own_view().spinlock);
    swap_if_equal(buffer_at(place), data, before.data());
  }
  reply(origin, Action::reply, before);
}

void TargetEngine::locate(Peer& origin, Runs runs) {
  MemoryInfo info = memory_.own_info();
  const Run wanted = runs.empty() ? Run{info.address, info.size} : runs[0];
  const NodeMemory* node = team_.endpoint.node_memory;
  const bool will_map = info.memory_offset != not_shared && node->local_index_of(origin.id());
  const std::optional<RemoteKey> key =
      will_map ? std::nullopt : regions_.key_for(wanted.address, wanted.length, origin.transport);
  info.has_key = key.has_value();
  info.key = key.value_or(RemoteKey{});
  reply(origin, Action::reply, bytes_of(info));
}

void TargetEngine::offer(Peer& origin) {
  const Buffer whole = buffer_at({memory_.own_info().address, memory_.own_info().size});
  const bool may_offer = whole.device && team_.endpoint.settings.gpu_ipc;
  reply(origin, Action::reply,
        bytes_of(may_offer ? team_.endpoint.gpus->exports.offer(whole) : gpu::Offer{}));
}

RmaHeader TargetEngine::reply_header(Action action) const {
  RmaHeader header = header_from(team_, action);
  header.is_from_progress_thread = team_.endpoint.progress_thread.is_this_thread();
  return header;
}

void TargetEngine::reply(Peer& origin, Action action, Bytes payload) {
  team_.endpoint.peers.send(origin, to_header(reply_header(action)), payload);
}

}  // namespace weft::rma
