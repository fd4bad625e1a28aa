// The bodies of the calls that query, make and free communicators.

#include "api/calls/helpers.hpp"
#include "comm/creation.hpp"
#include "comm/hardware.hpp"

namespace weft::api::calls {
namespace {

std::string_view string_tag(Arg<const char*> given) {
  const std::string_view tag = decode::string(given);
  if (std::ssize(tag) > abi.max_stringtag_len)
    fail(ErrorClass::arg, "{} has {} characters, but MPI_MAX_STRINGTAG_LEN is {}", given.name, tag.size(),
         abi.max_stringtag_len);
  return tag;
}

// For the constructors with no parent communicator. Their errors go to the handler that the user passes.
void create_parentless(State& state, Arg<Handle> group, Arg<Handle> info, Arg<Handle> errhandler,
                       Arg<void*> output, FunctionRef<CommunicatorRef(const GroupRef&)> create) {
  const Ref<CommObject> placeholder = make_ref<CommObject>(Ref(&state.process().self()));
  placeholder->errhandler = decode::errhandler_for(state, HandleKind::comm, errhandler);
  with_errhandler_of(*placeholder, [&] {
    const Out<CommObject> made(state, output);
    const Ref<GroupObject> members(&decode::object<GroupObject>(state, group));
    const Info& hints = decode::info(state, info);
    placeholder->session = members->session;
    made = placeholder->child(create(members->engine), hints);
  });
}

Ref<CommObject> duplicate(State& state, CommObject& comm, const Info& info) {
  Ref<CommObject> copy = comm.child(comm.engine->duplicate(), info);
  copy_attributes(state, comm, *copy);
  return copy;
}

constexpr std::string_view resource_key = "mpi_hw_resource_type";

// For Open MPI's own types. A process that is not bound within one such resource gets a communicator to
// itself.
Size colour_for_open_mpi(const Endpoint& endpoint, int split_type) {
  if (split_type == abi.comm_type_cu || split_type == abi.comm_type_cluster) return 0;
  const char* type = choose<const char*>({split_type, "split_type"}, ErrorClass::arg,
                                         {{abi.comm_type_hwthread, "PU"},
                                          {abi.comm_type_core, "Core"},
                                          {abi.comm_type_l1cache, "L1Cache"},
                                          {abi.comm_type_l2cache, "L2Cache"},
                                          {abi.comm_type_l3cache, "L3Cache"},
                                          {abi.comm_type_socket, "Package"},
                                          {abi.comm_type_numa, "NUMANode"},
                                          {abi.comm_type_board, "Machine"},
                                          {abi.comm_type_host, "Machine"}});
  return hardware_colour(endpoint, type).value_or(own_colour(endpoint));
}

std::optional<Size> colour_for(State& state, int split_type, const Info& info) {
  if (split_type == abi.undefined) return std::nullopt;
  if (split_type == abi.comm_type_shared) return shared_memory_colour(state.endpoint());
  if (split_type != abi.comm_type_hw_guided && split_type != abi.comm_type_resource_guided)
    return colour_for_open_mpi(state.endpoint(), split_type);
  if (const auto type = info.get(resource_key)) return hardware_colour(state.endpoint(), *type);
  if (split_type == abi.comm_type_hw_guided) return std::nullopt;
  const GroupRef set = find_process_set(state, info.get("mpi_pset_name").value_or(""));
  return set ? std::optional(static_cast<Size>(fingerprint(*set) >> 1)) : std::nullopt;
}

}  // namespace

void comm_size(State&, CommObject& comm, int& size) { size = comm.engine->local_size(); }

void comm_rank(State&, CommObject& comm, int& rank) { rank = comm.engine->rank; }

void comm_group(State&, CommObject& comm, Out<GroupObject> group) {
  output_group(group, comm.engine->local_group, comm.session);
}

void comm_compare(State&, CommObject& a, CommObject& b, int& result) {
  const GroupComparison comparison = std::max(compare(*a.engine->local_group, *b.engine->local_group),
                                              compare(*a.engine->group, *b.engine->group));
  if (comparison == GroupComparison::identical)
    result = &a == &b ? abi.ident : abi.congruent;
  else
    result = comparison == GroupComparison::similar ? abi.similar : abi.unequal;
}

void comm_test_inter(State&, CommObject& comm, int& flag) { flag = comm.engine->is_inter(); }

void comm_remote_size(State&, CommObject& comm, int& size) { size = comm.inter().size(); }

void comm_remote_group(State&, CommObject& comm, Out<GroupObject> group) {
  output_group(group, comm.inter().group, comm.session);
}

void comm_set_info(State&, CommObject& comm, const Info& info) { comm.apply_hints(info); }

void comm_get_info(State&, CommObject& comm, Out<InfoObject> info) {
  info = make_ref<InfoObject>(comm.hints_in_use());
}

void comm_free(State&, InOut<CommObject> comm) {
  if (is_forked_child()) return;
  comm.reject_predefined();
  comm->attached.flush();
  comm.free();
}

void comm_dup_with_info(State& state, CommObject& comm, const Info& info, Out<CommObject> made) {
  comm.engine->synchronize();
  made = duplicate(state, comm, info);
}

void comm_dup(State& state, CommObject& comm, Out<CommObject> made) {
  comm_dup_with_info(state, comm, state.no_hints, made);
}

void comm_idup_with_info(State& state, CommObject& comm, const Info& info, Out<CommObject> made,
                         OutRequest request) {
  made = duplicate(state, comm, info);
  request = comm.engine->start_synchronize();
}

void comm_idup(State& state, CommObject& comm, Out<CommObject> made, OutRequest request) {
  comm_idup_with_info(state, comm, state.no_hints, made, request);
}

void comm_create(State&, CommObject& comm, GroupObject& group, Out<CommObject> made) {
  made = comm.child(create(*comm.engine, group.engine));
}

void comm_create_group(State&, CommObject& comm, GroupObject& group, int tag, Out<CommObject> made) {
  made = comm.child(create_in_group(comm.intra(), group.engine, tag));
}

void comm_create_from_group(State& state, Arg<Handle> group, Arg<const char*> tag, Arg<Handle> info,
                            Arg<Handle> errhandler, Arg<void*> made) {
  create_parentless(state, group, info, errhandler, made, [&](const GroupRef& members) {
    return create_from_group(state.process().self(), members, string_tag(tag));
  });
}

void comm_split(State&, CommObject& comm, int colour, int key, Out<CommObject> made) {
  if (colour < 0 && colour != abi.undefined)
    fail(ErrorClass::arg, "color is {}, but must be MPI_UNDEFINED or not negative", colour);
  made = comm.child(split(*comm.engine, colour < 0 ? std::nullopt : std::optional<Size>(colour), key));
}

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

void intercomm_create(State& state, CommObject& local, int leader, Arg<Handle> peers, int remote_leader,
                      int tag, Out<CommObject> made) {
  const auto find_peers = [&]() -> Communicator& { return *decode::object<CommObject>(state, peers).engine; };
  made = local.child(
      create_inter(local.intra(), leader, find_peers, remote_leader, tag, state.process().network()));
}

void intercomm_create_from_groups(State& state, Arg<Handle> local, int leader, Arg<Handle> remote,
                                  int remote_leader, Arg<const char*> tag, Arg<Handle> info,
                                  Arg<Handle> errhandler, Arg<void*> made) {
  create_parentless(state, local, info, errhandler, made, [&](const GroupRef& members) -> CommunicatorRef {
    if (members->size() == 0 || remote.value == abi.group_empty) return nullptr;
    const bool leads = members->rank_of(state.process().identity().self) == leader;
    const GroupRef others = leads ? decode::object<GroupObject>(state, remote).engine : nullptr;
    return create_inter_from_groups(state.process().self(), {members, leader}, {others, remote_leader},
                                    string_tag(tag), state.process().network());
  });
}

void intercomm_merge(State&, CommObject& inter, bool high, Out<CommObject> made) {
  made = inter.child(merge(inter.inter(), high));
}

}  // namespace weft::api::calls
