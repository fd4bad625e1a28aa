#include "call.hpp"

#include "requests.hpp"
#include "table.hpp"
#include "windows.hpp"

namespace mirror {
namespace {

Table<MPI_File, Operation> split_collectives;

struct Envelope {
  explicit Envelope(MPI_Datatype type) {
    PMPI_Type_get_envelope_c(type, &integers, &addresses, &large_counts, &types, &combiner);
  }

  MPI_Count integers = 0, addresses = 0, large_counts = 0, types = 0;
  int combiner = 0;
};

}  // namespace

Call::~Call() {
  for (MPI_Datatype& type : own_types_) PMPI_Type_free(&type);
}

void Call::add(Use use, const void* const* pointer, Footprint footprint) {
  arguments_.push_back({use, const_cast<const void**>(pointer), std::move(footprint)});
}

void Call::add(Use use, const void* const* pointer, MPI_Count count, MPI_Datatype& type) {
  if (*pointer == MPI_BOTTOM && count == 1 && choice.covers(use) && mirror_members(use, type)) return;
  add(use, pointer, Footprint(*pointer, count, type));
}

void Call::add_partitions(Use use, const void* const* pointer, int partitions, MPI_Count count,
                          MPI_Datatype type) {
  add(use, pointer, Footprint(*pointer, product(count, partitions), type));
  if (const std::optional<Extents> extents = Extents::of(type))
    partitions_ = {address_of(*pointer), partitions, count, *extents};
}

// The members of a struct with absolute addresses may be terabytes apart. Each gets a mirror of its own, and
// the call gets a struct with their addresses.
bool Call::mirror_members(Use use, MPI_Datatype& type) {
  if (!Extents::of(type)) return false;
  const Envelope envelope(type);
  if (envelope.combiner != MPI_COMBINER_STRUCT || envelope.large_counts > 0) return false;
  std::vector<int> integers(envelope.integers);
  std::vector<MPI_Aint> addresses(envelope.addresses);
  std::vector<MPI_Datatype> members(envelope.types);
  PMPI_Type_get_contents_c(type, envelope.integers, envelope.addresses, 0, envelope.types, integers.data(),
                           addresses.data(), nullptr, members.data());
  const int* lengths = integers.data() + 1;
  for (std::size_t i = 0; i < members.size(); ++i) {
    const Footprint footprint(pointer_to(addresses[i]), lengths[i], members[i]);
    if (!footprint.is_empty())
      addresses[i] += static_cast<MPI_Aint>(operation_->add(footprint, use != Use::send));
    if (Envelope(members[i]).combiner != MPI_COMBINER_NAMED) own_types_.push_back(members[i]);
  }
  PMPI_Type_create_struct(integers[0], lengths, addresses.data(), members.data(), &type);
  PMPI_Type_commit(&type);
  own_types_.push_back(type);
  return true;
}

// Arguments that are one address stay so, since the library refuses some such calls.
void Call::replace_buffers() {
  const bool is_in_place =
      std::ranges::any_of(arguments_, [](const Argument& each) { return *each.pointer == MPI_IN_PLACE; });
  std::erase_if(arguments_, [](const Argument& each) { return each.footprint.is_empty(); });
  while (!arguments_.empty()) {
    const void* const base = *arguments_.front().pointer;
    Use use = arguments_.front().use;
    Footprint footprint;
    std::vector<const void**> pointers;
    std::erase_if(arguments_, [&](const Argument& each) {
      if (*each.pointer != base) return false;
      if (each.use != use) use = Use::both;
      footprint.add(each.footprint);
      pointers.push_back(each.pointer);
      return true;
    });
    if (!choice.covers(is_in_place ? Use::both : use)) continue;
    const Address shift = operation_->add(footprint, use != Use::send);
    for (const void** pointer : pointers) *pointer = pointer_to(address_of(base) + shift);
    if (partitions_) operation_->set_partitions(*partitions_);
  }
}

int Call::blocking(int result) {
  operation_->complete();
  return result;
}

int Call::nonblocking(int result, const MPI_Request* request) {
  if (result != MPI_SUCCESS || operation_->is_empty()) return blocking(result);
  complete_with(*request, operation_);
  return result;
}

int Call::persistent(int result, const MPI_Request* request) {
  operation_->make_persistent();
  return nonblocking(result, request);
}

// An access with a request is also completed by a flush.
int Call::one_sided(int result, MPI_Win win, int target, const MPI_Request* request) {
  if (result != MPI_SUCCESS || operation_->is_empty()) return blocking(result);
  if (request) complete_with(*request, operation_);
  complete_with(win, target, operation_);
  return result;
}

int Call::split_begin(int result, MPI_File file) {
  if (result != MPI_SUCCESS) return blocking(result);
  split_collectives.set(file, operation_);
  return result;
}

int split_end(int result, MPI_File file) {
  if (const OperationPtr operation = split_collectives.find(file)) {
    operation->complete();
    split_collectives.erase(file, operation);
  }
  return result;
}

}  // namespace mirror
