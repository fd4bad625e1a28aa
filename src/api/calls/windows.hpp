// MPI_Win_flush is inline, so that it is compiled into its entry point.
#pragma once

#include "api/body.hpp"
#include "api/objects/win.hpp"

namespace weft::api::calls {

inline void win_flush(State&, rma::Epochs::Reach reach, int rank, WinObject& win) {
  if (rank != no_process) win.engine.epochs().flush(rank, reach);
}

}  // namespace weft::api::calls
