// GPU memory and the double's counts, for tests that run on the double and on a real driver alike.
//
// CUDA starts before main, with the primary context of device 0 current. After main, the double must hold no
// mapping, stream, event or pinned memory.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "cuda_double/driver_api.h"
#include "mpi/harness.hpp"

#define CU(call) CHECK_EQ(call, CUDA_SUCCESS)

namespace test {

using Bytes = std::string;

constexpr int KiB = 1024, MiB = 1024 * KiB;

// Each seed gives other bytes, whose period is no power of two.
Bytes pattern(int seed, size_t length);

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// For memory of any kind. They need a current context, and wait for none of Weft's copies.
void store(void* to, const Bytes& bytes);
Bytes load(const void* from, size_t length);

enum class Kind { host, device, managed, pinned, pool, vmm };

// It is made and freed in the current context.
class Memory {
 public:
  explicit Memory(size_t bytes, Kind of = Kind::device);
  explicit Memory(const Bytes& contents, Kind of = Kind::device) : Memory(contents.size(), of) {
    store(data, contents);
  }
  Memory(const Memory&) = delete;
  ~Memory();

  Bytes contents() const { return load(data, length); }

  const size_t length;
  const Kind kind;
  char* data = nullptr;
};

// Makes the primary context of device 0 current on this thread.
void use_primary_context();

// Nothing on a real driver.
std::optional<CudaDoubleCounts> counts();
std::optional<CudaDoubleCounts> counts_of(const std::function<void()>& work);
long long all_copies(const CudaDoubleCounts& counted);

// Makes no MPI call. Fails after 30 s.
void wait_until(const std::function<bool()>& holds);

// The other rank of a job of two.
inline int peer() { return 1 - rank; }

// Swaps messages with the peer through two buffers of 1 MiB. The sizes are those of an eager message, of a
// staged one and, in a node, of one from a mapped allocation. `around` is given each MPI call to make.
using Around = std::function<void(const std::function<void()>& call)>;
void check_exchanges(void* from, void* into, const Around& around = {}, int tag = 0);
void check_exchanges(Kind from = Kind::device, Kind into = Kind::device, const Around& around = {});

}  // namespace test
