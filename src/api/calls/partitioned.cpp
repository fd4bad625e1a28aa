// The bodies of the calls for partitioned communication.

#include "comm/partitioned.hpp"
#include "api/body.hpp"
#include "base/checked.hpp"

namespace weft::api::calls {
namespace {

struct PartitionedRequest final : Persistent {
  explicit PartitionedRequest(Ref<Partitioned> given) : engine(std::move(given)) {}
  RequestPtr start(RequestPtr) override { return engine->start(); }

  const Ref<Partitioned> engine;
};

Buffer first_partition(State& state, const void* base, int partitions, Size count, Arg<Handle> type) {
  const Size total = checked_multiply(partitions, decode::count({count, "count"}));
  Buffer buffer = decode::data(state, {base, "buf"}, {total, "count"}, type);
  buffer.count = partitions == 0 ? 0 : count;
  return buffer;
}

// Errors go to the handler of the request's communicator.
void with_partitions(Requests request, FunctionRef<void(Partitioned&)> action) {
  const RequestSlot& slot = request.at(0);
  const auto* found = dynamic_cast<const PartitionedRequest*>(slot.persistent.get());
  if (!found) fail(ErrorClass::request, "the request is not from MPI_Psend_init or MPI_Precv_init");
  with_errhandler_of(*slot.owner, [&] { action(*found->engine); });
}

}  // namespace

void psend_init(State& state, const void* base, int partitions, Size count, Arg<Handle> type, int destination,
                int tag, CommObject& comm, const Info&, OutRequest request) {
  const Buffer first = first_partition(state, base, partitions, count, type);
  request.set_persistent(std::make_unique<PartitionedRequest>(
      Partitioned::sender(*comm.engine, first, partitions, destination, tag)));
}

void precv_init(State& state, void* base, int partitions, Size count, Arg<Handle> type, int source, int tag,
                CommObject& comm, const Info&, OutRequest request) {
  const Buffer first = first_partition(state, base, partitions, count, type);
  request.set_persistent(std::make_unique<PartitionedRequest>(
      Partitioned::receiver(*comm.engine, first, partitions, source, tag)));
}

void pready_range(State&, int low, int high, Requests request) {
  with_partitions(request, [&](Partitioned& engine) {
    if (low > high)
      fail(ErrorClass::arg, "partition_low is {}, which is above partition_high, {}", low, high);
    for (int partition = low; partition <= high; ++partition) engine.mark_ready(partition);
  });
}

void pready(State& state, int partition, Requests request) {
  pready_range(state, partition, partition, request);
}

void pready_list(State&, int, std::span<const int> partitions, Requests request) {
  with_partitions(request, [&](Partitioned& engine) {
    for (const int partition : partitions) engine.mark_ready(partition);
  });
}

void parrived(State& state, Requests request, int partition, int& flag) {
  flag = true;
  if (!request.find(0)) return;
  with_partitions(request, [&](Partitioned& engine) {
    flag = state.progress().test([&] { return engine.has_arrived(partition); });
  });
}

}  // namespace weft::api::calls
