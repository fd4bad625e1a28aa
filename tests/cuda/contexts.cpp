// A buffer works whichever context it is of and whichever is current, and Weft survives a context's end.
#include "cuda/support.hpp"

using namespace test;

namespace {

// A context that is not primary. It is current while it lives.
struct OwnContext {
  explicit OwnContext(int device = 0) { CU(cuCtxCreate_v2(&handle, 0, device)); }
  OwnContext(const OwnContext&) = delete;
  ~OwnContext() { CU(cuCtxDestroy_v2(handle)); }

  CUcontext handle = nullptr;
};

CUcontext pop_context() {
  CUcontext popped = nullptr;
  CU(cuCtxPopCurrent_v2(&popped));
  return popped;
}

CUcontext current_context() {
  CUcontext current = nullptr;
  CU(cuCtxGetCurrent(&current));
  return current;
}

// With memory that has been sent and is not freed.
void reset_primary_context() {
  CUdeviceptr memory = 0;
  CU(cuMemAlloc_v2(&memory, 2 * MiB));
  check_exchanges(reinterpret_cast<char*>(memory), reinterpret_cast<char*>(memory + MiB));
  CU(cuDevicePrimaryCtxReset_v2(0));
}

}  // namespace

TEST(contexts_that_are_destroyed_between_messages) {
  for (const Kind kind : {Kind::device, Kind::device, Kind::pool}) {
    const OwnContext context;
    check_exchanges(kind, kind);
  }
}

TEST(a_window_outlasts_the_context_of_an_origin_buffer) {
  const Memory exposed(MiB);
  MPI_Win win;
  MPI_Win_create(exposed.data, rank == 1 ? MiB : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
  for (int round = 0; round < 3; ++round) {
    const OwnContext context;
    const Memory origin(pattern(round, MiB));
    MPI_Win_fence(0, win);
    if (rank == 0) MPI_Put(origin.data, MiB, MPI_BYTE, 1, 0, MiB, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    if (rank == 1) CHECK(exposed.contents() == pattern(round, MiB));
  }
  MPI_Win_free(&win);
}

TEST(no_context_is_current) {
  for (const Kind kind : {Kind::device, Kind::pool, Kind::vmm})
    check_exchanges(kind, kind, [](const auto& call) {
      const CUcontext primary = pop_context();
      call();
      CHECK(current_context() == nullptr);
      CU(cuCtxPushCurrent_v2(primary));
    });
}

TEST(the_stack_of_contexts_and_the_capture_mode_stay_as_they_were) {
  const CUcontext primary = current_context();
  const Memory from(MiB);
  const OwnContext lower;
  const Memory into(MiB);
  const OwnContext upper;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
  CU(cuThreadExchangeStreamCaptureMode(&mode));
  check_exchanges(from.data, into.data);
  CU(cuThreadExchangeStreamCaptureMode(&mode));
  CHECK_EQ(mode, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  for (const CUcontext expected : {upper.handle, lower.handle, primary}) CHECK(pop_context() == expected);
  CHECK(current_context() == nullptr);
  for (const CUcontext context : {primary, lower.handle, upper.handle}) CU(cuCtxPushCurrent_v2(context));
}

// With one device, these are two contexts on it.
TEST(two_devices) {
  int devices = 0;
  CU(cuDeviceGetCount(&devices));
  const Memory first(MiB);
  const OwnContext context(devices - 1);
  const Memory last(MiB);
  check_exchanges(first.data, last.data);
  check_exchanges(last.data, first.data);
  store(first.data, pattern(1, MiB));
  MPI_Sendrecv(first.data, MiB, MPI_BYTE, 0, 0, last.data, MiB, MPI_BYTE, 0, 0, MPI_COMM_SELF,
               MPI_STATUS_IGNORE);
  CHECK(last.contents() == pattern(1, MiB));
}

TEST(the_primary_context_is_reset_between_messages) {
  reset_primary_context();
  use_primary_context();
  check_exchanges(Kind::pool, Kind::pool);
  check_exchanges();
}

TEST(the_primary_context_is_reset_before_the_end) { reset_primary_context(); }
