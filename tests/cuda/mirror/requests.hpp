// The operations that wait for a request. requests.cpp also has the calls that start and complete them.
#pragma once

#include "operation.hpp"

namespace mirror {

// After MPI_Init.
void find_shared_request();
void complete_with(MPI_Request request, const OperationPtr& operation);

}  // namespace mirror
