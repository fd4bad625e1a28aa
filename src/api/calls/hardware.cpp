#include "api/calls/hardware.hpp"

#include "api/calls/sessions.hpp"
#include "comm/groups.hpp"
#include "comm/hardware.hpp"
#include "comm/split.hpp"

namespace weft::api::calls {
namespace {

constexpr std::string_view resource_key = "mpi_hw_resource_type";

std::optional<Size> colour_for(State& state, int split_type, const Info& info) {
  if (split_type == abi.undefined) return std::nullopt;
  if (split_type == abi.comm_type_shared) return shared_memory_colour(state.endpoint());
  if (split_type != abi.comm_type_hw_guided && split_type != abi.comm_type_resource_guided)
    reject_constant("split_type", split_type, ErrorClass::arg);
  if (const auto type = info.get(resource_key)) return hardware_colour(state.endpoint(), *type);
  if (split_type == abi.comm_type_hw_guided) return std::nullopt;
  const GroupRef set = find_process_set(state, info.get("mpi_pset_name").value_or(""));
  return set ? std::optional(static_cast<Size>(fingerprint(*set) >> 1)) : std::nullopt;
}

}  // namespace

void comm_split_type(State& state, CommObject& comm, int split_type, int key, Arg<Handle> info,
                     Out<CommObject> made) {
  const Info& hints = decode::info(state, info);
  std::string type(hints.get(resource_key).value_or(""));
  Ref<CommObject> part;
  if (split_type == abi.comm_type_hw_unguided) {
    HardwareSplit found = split_by_largest_resource(*comm.engine, key);
    type = std::move(found.type);
    part = comm.child(found.communicator, hints);
    if (part && info.value != abi.info_null)
      decode::object<InfoObject>(state, info).info.set(resource_key, type);
  } else {
    part = comm.child(split(*comm.engine, colour_for(state, split_type, hints), key), hints);
  }
  if (part && !type.empty() && split_type != abi.comm_type_shared) part->hints.set(resource_key, type);
  made = part;
}

}  // namespace weft::api::calls
