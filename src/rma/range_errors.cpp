// The error messages for an access that is outside its window.
#include "rma/wire.hpp"

namespace weft::rma {
namespace {

// An error that the target finds is reported by a later call, so the message must name the access.
const char* call_of(Action action) {
  switch (action) {
    case Action::put: return "MPI_Put";
    case Action::get: return "MPI_Get";
    case Action::accumulate: return "MPI_Accumulate";
    case Action::compare_and_swap: return "MPI_Compare_and_swap";
    default: return "MPI_Get_accumulate or MPI_Fetch_and_op";
  }
}

}  // namespace

Error unattached(const Team& team, int target, const RangeError& access) {
  return {ErrorClass::rma_range,
          fmt::format("{} from rank {} to memory that rank {} has not attached to the window: {} bytes at "
                      "address {:#x}. Was it detached too early, or is the address not from MPI_Get_address "
                      "on rank {}?",
                      call_of(access.action), team.rank, target, access.length, access.address, target)};
}

void fail_outside(const Team& team, int target, const MemoryInfo& window, Action action, Size displacement,
                  Size first, Size length) {
  const std::uint64_t offset = static_cast<std::uint64_t>(displacement) * window.unit + first;
  fail(ErrorClass::rma_range,
       "{} from rank {} reaches outside the window of rank {}: {} bytes at byte {} (displacement {} in units "
       "of {}), but that window has {} bytes",
       call_of(action), team.rank, target, length, static_cast<Size>(offset), displacement, window.unit,
       window.size);
}

}  // namespace weft::rma
