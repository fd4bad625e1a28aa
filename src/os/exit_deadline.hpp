// A guarantee that an abort ends the process, even if it began in a signal handler.
#pragma once

namespace weft::os {

// From here on, the process exits with `status` if it crashes or is still running after `seconds`. The code
// that a handler has interrupted may hold a lock of malloc or stdio, or have left the heap half changed.
// Async-signal-safe.
void set_exit_deadline(int status, unsigned seconds);

}  // namespace weft::os
