// Windows whose memory is mirrored, and the accesses that wait for a synchronisation. windows.cpp also has
// the calls that make and synchronise windows.
#pragma once

#include "operation.hpp"

namespace mirror {

void complete_with(MPI_Win win, int target, const OperationPtr& access);
// In a dynamic window, the displacement is a host address of the target. This gives that of its mirror.
MPI_Aint displacement_in(MPI_Win win, int target, MPI_Aint displacement);

}  // namespace mirror
