// Finds the GPU that a buffer is on, and the driver once the program has loaded one.
#include <sys/syscall.h>

#include "api/kinds/buffers.hpp"
#include "gpu/gpus.hpp"
#include "watch/watchdog.hpp"

namespace weft::api {
namespace {

void look_for_drivers(State& state) {
  Endpoint& endpoint = state.endpoint();
  if (endpoint.scheduler.is_simulated()) return state.libraries.hold(false);
  const std::vector<std::string> paths = state.libraries.look();
  const auto is_libc = [](const std::string& path) { return path.find("libc.so") != std::string::npos; };
  // A static program can load no driver, and no marker.
  if (!paths.empty() && std::ranges::none_of(paths, is_libc)) return state.libraries.hold(false);
  for (const std::string& path : paths) {
    const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
    if (name.starts_with("libamdhip64.so")) state.other_gpu_vendor = "AMD's HIP";
    if (name.starts_with("libze_intel_gpu.so")) state.other_gpu_vendor = "Intel's Level Zero";
    if (!name.starts_with("libcuda.so") || endpoint.gpus) continue;
    std::unique_ptr<gpu::Driver> driver = gpu::open_cuda(path);
    driver->end_job = [&state](const std::string& message) {
      state.process().watch().end_job(
          1, fmt::format("rank {}: {}", state.endpoint().identity.self.rank, message));
    };
    endpoint.gpus = std::make_unique<gpu::Gpus>(std::move(driver), endpoint.scheduler);
    endpoint.progress.add_transport(*endpoint.gpus);
  }
  if (endpoint.gpus || state.other_gpu_vendor) state.libraries.hold(true);
}

// The kernel reads the signal set before it rejects the operation, and changes nothing.
bool is_readable(std::uintptr_t address) {
  constexpr int no_operation = -1, set_size = 8;
  return ::syscall(SYS_rt_sigprocmask, no_operation, address & -set_size, nullptr, set_size) == 0 ||
         errno != EFAULT;
}

}  // namespace

// This runs only after the program has loaded a library, and for good once that was a GPU's.
Device* find_device(State& state, const void* base, Size count, const Datatype& type) {
  const Buffer buffer{const_cast<void*>(base), count, &type};
  if (buffer.size() == 0) return nullptr;
  Endpoint& endpoint = state.endpoint();
  if (!endpoint.gpus) look_for_drivers(state);
  Device* device = endpoint.gpus ? endpoint.gpus->context_at(buffer.address()) : nullptr;
  // A datatype with absolute addresses may begin on the host. The driver copies such parts too.
  if (endpoint.gpus && !device && !buffer.is_contiguous()) {
    const Datatype::Footprint all = type.footprint(count);
    device = endpoint.gpus->context_at(reinterpret_cast<std::uintptr_t>(base) + all.first + all.size - 1);
  }
  // With MPI_BOTTOM, each part may be an allocation of its own, anywhere between those ends.
  if (endpoint.gpus && !base)
    gpu::for_each_row_copy({type.layout(), base, 0, type.size()}, 0, [&](const gpu::RowCopy& rows) {
      for (const Size row : {Size{0}, rows.count - 1})
        if (Device* found = endpoint.gpus->context_at(rows.from + row * rows.from_stride); !device)
          device = found;
    });
  // The thread closes mappings of other ranks' memory that expire while the program computes.
  if (device) endpoint.progress_thread.expect_work();
  if (!device && state.other_gpu_vendor && !is_readable(buffer.address()))
    fail(
        ErrorClass::buffer,
        "the CPU cannot read the buffer at {:#x}, which is probably GPU memory of {}. Weft takes only CUDA's "
        "GPU memory, so copy the data to the host, or turn off the program's option for GPU-aware MPI",
        buffer.address(), state.other_gpu_vendor);
  return device;
}

}  // namespace weft::api
