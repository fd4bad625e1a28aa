// What MPI_Init shares with other calls.
#pragma once

#include "api/body.hpp"

namespace weft::api::calls {

// The lowest thread level that is at least `required`.
int thread_level_for(int required);
// In info.cpp. The contents of MPI_INFO_ENV.
Info environment_info(State& state);

}  // namespace weft::api::calls
