// A process's use of GPUs. It exists once the program has loaded a driver, and the wait loop then polls it
// for finished copies. See docs/internals/gpu.md.
#pragma once

#include <list>

#include "gpu/ipc.hpp"

namespace weft::gpu {

class Gpus final : public Polled {
 public:
  Gpus(std::unique_ptr<Driver> driver, const os::Scheduler& clock)
      : exports(*driver), imports(clock), driver_(std::move(driver)), clock_(clock) {}

  // Null for host memory, pinned or not.
  Context* context_at(Address address);
  // At the end of MPI, when no transfer is under way.
  void close() { close_contexts(/*only_if_gone=*/false); }

  bool poll(Sink&) override;
  bool prepare_to_sleep(Wakeup& wakeup) override;
  bool needs_polling() const override;

  Exports exports;
  Imports imports;

 private:
  Context& context_for(const Allocation& allocation);
  void close_contexts(bool only_if_gone);
  void close_expired_mappings();

  const std::unique_ptr<Driver> driver_;
  const os::Scheduler& clock_;
  std::list<Context> contexts_;
  unsigned polls_ = 0;
  os::Nanoseconds next_expiry_check_ = 0;
};

}  // namespace weft::gpu
