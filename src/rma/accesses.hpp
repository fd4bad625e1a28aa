// Puts, gets and accumulates. Each is checked against its epoch and its target's bounds. It is then done with
// loads and stores if the target's memory is mapped in this process, or else by the OriginEngine.
//
// Whether a target is mapped never changes, so the accumulates of one origin keep their order.
#pragma once

#include "p2p/request.hpp"
#include "rma/epochs.hpp"
#include "rma/regions.hpp"

namespace weft::rma {

// The target arguments of an access. The rank may be `no_process`.
struct TargetBuffer {
  int rank;
  Size displacement;
  Size count;
  const Datatype* type;
};

class Accesses : NonMovable {
 public:
  Accesses(const Team& team, Flavor flavor, Epochs& epochs, OriginEngine& engine, const Regions& regions,
           const SpinlockUser& spinlocks)
      : team_(team),
        is_dynamic_(flavor == Flavor::dynamic),
        epochs_(epochs),
        origin_engine_(engine),
        regions_(regions),
        spinlocks_(spinlocks) {}

  // `counter` is null unless the call returns a request, as MPI_Rput does.
  void put(const Buffer& from, const TargetBuffer& to, CompletionCounter* counter);
  void get(const Buffer& into, const TargetBuffer& from, CompletionCounter* counter);
  // `result` is null if nothing is fetched, and `operand` is empty for OpId::no_op.
  void accumulate(const Buffer& operand, const Buffer* result, const TargetBuffer& at, const Operation& op,
                  CompletionCounter* counter);
  // For one element of a predefined type, where no memory is on a GPU.
  void fetch_and_op(const void* operand, void* result, const TargetBuffer& at, const Operation& op) {
    if (at.rank == no_process) return;
    const Target& target = epochs_.open(at.rank);
    std::byte* counter = op.id() == OpId::sum ? mapped_counter(target, at) : nullptr;
    if (!counter) [[unlikely]]
      return fetch_and_op_slowly(operand, result, at.rank, at.displacement, *at.type, op);
    epochs_.note_store();
    const bool is_long = at.type->size() == 8;
    const SpinlockUser::Hold hold(spinlocks_, target.view.spinlock);
    is_long ? fetch_and_add<std::uint64_t>(operand, result, counter)
            : fetch_and_add<std::uint32_t>(operand, result, counter);
  }
  void compare_and_swap(const Buffer& value, const Buffer& expected, const Buffer& result,
                        const TargetBuffer& at);
  // Before the window closes, and its ranks may free their memory.
  void unmap_gpus() { gpu_windows_.clear(); }

  // A request for the local completion of what `access` starts; null if that is complete already.
  RequestPtr with_request(int rank, FunctionRef<void(CompletionCounter*)> access);

 private:
  // A target's memory on a GPU of this node.
  struct GpuWindow {
    gpu::Imports::Mapping mapping;  // null if there is none
    Size offset;
  };

  // The address of `at`, if that is one integer of 4 or 8 bytes within mapped memory. Otherwise null, as
  // always in a dynamic window, whose `info.size` is 0.
  std::byte* mapped_counter(const Target& target, const TargetBuffer& at) const {
    const Size size = at.type->size();
    const Family family = facts_of(at.type->id()).family;
    const bool is_counter =
        (size == 8 || size == 4) && (family == Family::c_integer || family == Family::fortran_integer);
    Size offset = 0;
    if (!is_counter || !target.is_mapped ||
        __builtin_mul_overflow(at.displacement, target.info.unit, &offset) || offset < 0 ||
        offset > target.info.size - size)
      return nullptr;
    return target.view.base + offset;
  }
  template <class Word>
  static void fetch_and_add(const void* operand, void* result, std::byte* place) {
    const Word before = load_unaligned<Word>(place);
    const Word after = before + load_unaligned<Word>(operand);
    std::memcpy(place, &after, sizeof after);
    std::memcpy(result, &before, sizeof before);
  }
  void fetch_and_op_slowly(const void* operand, void* result, int rank, Size displacement,
                           const Datatype& type, const Operation& op);

  Buffer resolve(const Target& target, const TargetBuffer& place, Size size, Action action) const;
  Device* check_attached_here(const Slice& target, Action action) const;
  std::optional<RemoteKey> key_for(const Target& target, MutableBytes remote, Action action);

  std::optional<Buffer> map_gpu(const Target& target, const Slice& remote, const Buffer& origin);

  void update_mapped(const Target& target, const Slice& part, const Buffer* data, const Buffer* result,
                     const Operation& op, Size element_size);
  void send_fragments(Channel& channel, RmaHeader header, const Slice& target, const Buffer* data,
                      const Buffer* result, CompletionCounter* counter);

  const Team& team_;
  const bool is_dynamic_;
  Epochs& epochs_;
  OriginEngine& origin_engine_;
  const Regions& regions_;
  const SpinlockUser& spinlocks_;
  std::map<int, GpuWindow> gpu_windows_;
};

}  // namespace weft::rma
