// Generalized requests: operations that the program carries out and completes by itself.
#pragma once

#include "api/body.hpp"
#include "api/callbacks.hpp"

namespace weft::api {

// What the wait, cancel and free calls do with a generalized request.
void finish_generalized(State& state, const Requests& requests, int index, UserStatus status);
void cancel_generalized(State& state, const Requests& request);
void free_generalized(State& state, const Requests& request);

}  // namespace weft::api
