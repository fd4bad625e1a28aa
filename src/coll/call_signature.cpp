#include "coll/call_signature.hpp"

#include "base/error.hpp"

namespace weft::coll {

const char* name_of(Kind kind) {
  switch (kind) {
    case Kind::barrier: return "MPI_Barrier";
    case Kind::broadcast: return "MPI_Bcast";
    case Kind::gather: return "MPI_Gather";
    case Kind::gatherv: return "MPI_Gatherv";
    case Kind::scatter: return "MPI_Scatter";
    case Kind::scatterv: return "MPI_Scatterv";
    case Kind::allgather: return "MPI_Allgather";
    case Kind::allgatherv: return "MPI_Allgatherv";
    case Kind::alltoall: return "MPI_Alltoall";
    case Kind::alltoallv: return "MPI_Alltoallv or MPI_Alltoallw";
    case Kind::reduce: return "MPI_Reduce";
    case Kind::allreduce: return "MPI_Allreduce";
    case Kind::reduce_scatter: return "MPI_Reduce_scatter";
    case Kind::scan: return "MPI_Scan";
    case Kind::exscan: return "MPI_Exscan";
    case Kind::neighbors: return "a neighbourhood collective";
    case Kind::constructor: return "a communicator constructor such as MPI_Comm_dup";
    case Kind::persistent_init: return "the set-up of a persistent collective";
    default: return "a collective on a communicator, window or file";
  }
}

std::string CallSignature::describe() const {
  std::string details;
  if (root != no_root) details += fmt::format(", root {}", root);
  if (op != OpId::no_op) details += fmt::format(", {}", name_of(op));
  if (bytes > 0) details += fmt::format(", {} bytes", bytes);
  return details.empty() ? name_of(kind) : fmt::format("{} ({})", name_of(kind), details.substr(2));
}

void ActiveCall::defer_exception() noexcept {
  if (!deferred) deferred = std::current_exception();
  packed = PackedSignature{packed}.with(PackedSignature::Flag::failed).bits;
}

void ActiveCall::defer_exception_of_operation() noexcept {
  try {
    const Error cause = current_error();
    fail(cause.error_class() == ErrorClass::no_mem ? ErrorClass::no_mem : ErrorClass::other,
         "the user's operation failed in {}: {}", name_of(signature.kind), cause.message());
  } catch (...) {
    defer_exception();
  }
}

}  // namespace weft::coll
