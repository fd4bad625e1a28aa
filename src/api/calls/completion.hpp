// The wait and test calls. MPI_Request_get_status and its variants are tests that do not free the request.
#pragma once

#include "api/body.hpp"

namespace weft::api::calls {

void wait(State&, const Requests& request, UserStatus status);
void waitany(State&, const Requests& requests, int& index, UserStatus status);
void waitall(State&, const Requests& requests, UserStatus statuses);
void waitsome(State&, const Requests& requests, int& count, std::span<int> indices, UserStatus statuses);

void test(State&, const Requests& request, int& flag, UserStatus status);
void testany(State&, const Requests& requests, int& index, int& flag, UserStatus status);
void testall(State&, const Requests& requests, int& flag, UserStatus statuses);
void testsome(State&, const Requests& requests, int& count, std::span<int> indices, UserStatus statuses);

}  // namespace weft::api::calls
