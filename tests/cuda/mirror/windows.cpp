// The program goes on loading and storing in its host memory. Its changes are copied in before each
// synchronisation, and the mirror's are copied back after it.
#include "windows.hpp"

#include "choice.hpp"
#include "table.hpp"

namespace mirror {
namespace {

// Of a synchronisation: whose accesses it completes, if not those to one rank.
constexpr int all_targets = INT32_MAX, no_target = INT32_MIN;

// The shift of each rank's mirror in a dynamic window. A rank has none until it attaches memory, which is not
// collective, so the shifts are in a window of their own.
class Shifts {
 public:
  explicit Shifts(MPI_Comm comm) {
    int size = 0;
    Address* own = nullptr;
    PMPI_Comm_rank(comm, &rank_);
    PMPI_Comm_size(comm, &size);
    known_ = std::vector<std::atomic<Address>>(size);
    PMPI_Win_allocate(sizeof *own, 1, MPI_INFO_NULL, comm, &own, &win_);
    *own = 0;
    PMPI_Win_lock_all(MPI_MODE_NOCHECK, win_);
    PMPI_Win_sync(win_);
    PMPI_Barrier(comm);
  }

  void free() {
    PMPI_Win_unlock_all(win_);
    PMPI_Win_free(&win_);
  }

  void publish(Address shift) { fetch(rank_, MPI_REPLACE, shift); }

  Address of(int rank) {
    if (rank < 0 || rank >= std::ssize(known_)) return 0;
    if (known_[rank] == 0) known_[rank] = fetch(rank, MPI_NO_OP, 0);
    return known_[rank];
  }

 private:
  Address fetch(int rank, MPI_Op op, Address operand) const {
    Address before = 0;
    PMPI_Fetch_and_op(&operand, &before, MPI_AINT, rank, 0, op, win_);
    PMPI_Win_flush(rank, win_);
    return before;
  }

  int rank_ = 0;
  MPI_Win win_ = MPI_WIN_NULL;
  std::vector<std::atomic<Address>> known_;
};

struct Window {
  struct Access {
    std::uint64_t number;
    int target;
    OperationPtr operation;
  };

  // Returns the number of the next access.
  std::uint64_t before_synchronisation() {
    const std::lock_guard lock(mutex);
    if (memory) memory->copy_in_changes();
    return accesses_made;
  }

  // Other threads may have made accesses since the synchronisation began.
  void after_synchronisation(int target, std::uint64_t first_later) {
    const std::lock_guard lock(mutex);
    std::erase_if(accesses, [&](const Access& access) {
      if (access.number >= first_later || (target != all_targets && access.target != target)) return false;
      access.operation->complete();
      return true;
    });
    if (memory) memory->copy_back();
  }

  std::mutex mutex;
  std::optional<Mirror> memory;
  void* host_base = nullptr;     // of a mirrored window that is not dynamic
  std::optional<Shifts> shifts;  // of a dynamic one
  std::vector<Access> accesses;
  std::uint64_t accesses_made = 0;
};

Table<MPI_Win, Window> windows;

// Windows whose memory the library allocates get an entry at their first access.
std::shared_ptr<Window> window_of(MPI_Win win) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!windows.find(win)) windows.set(win, std::make_shared<Window>());
  return windows.find(win);
}

// A call that reports an access out of range has still completed the others.
bool has_synchronised(int result) {
  if (result != MPI_SUCCESS) PMPI_Error_class(result, &result);
  return result == MPI_SUCCESS || result == MPI_ERR_RMA_RANGE;
}

template <class Function, class... Arguments>
int synchronise(MPI_Win win, int completed_target, Function function, Arguments... arguments) {
  const std::shared_ptr<Window> window = windows.find(win);
  if (!window) return function(arguments...);
  const std::uint64_t first_later = window->before_synchronisation();
  const int result = function(arguments...);
  if (has_synchronised(result)) window->after_synchronisation(completed_target, first_later);
  return result;
}

template <class Create, class Unit>
int create_window(Create create, void* base, MPI_Aint size, Unit unit, MPI_Info info, MPI_Comm comm,
                  MPI_Win* win) {
  const auto window = std::make_shared<Window>();
  if (const Footprint footprint(base, size, MPI_BYTE); choice.receives && !footprint.is_empty()) {
    const Range range = footprint.ranges().front();
    window->memory.emplace(range, true).add(range);
    window->host_base = base;
    base = pointer_to(range.start + window->memory->shift());
    choice.has_mirrored = true;
  }
  const int result = create(base, size, unit, info, comm, win);
  if (result == MPI_SUCCESS) windows.set(*win, window);
  return result;
}

}  // namespace

void complete_with(MPI_Win win, int target, const OperationPtr& access) {
  const std::shared_ptr<Window> window = window_of(win);
  const std::lock_guard lock(window->mutex);
  window->accesses.push_back({window->accesses_made++, target, access});
}

MPI_Aint displacement_in(MPI_Win win, int target, MPI_Aint displacement) {
  const std::shared_ptr<Window> window = windows.find(win);
  return window && window->shifts ? static_cast<MPI_Aint>(displacement + window->shifts->of(target))
                                  : displacement;
}

}  // namespace mirror

using namespace mirror;

int MPI_Win_create(void* base, MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, MPI_Win* win) {
  return create_window(PMPI_Win_create, base, size, unit, info, comm, win);
}

int MPI_Win_create_c(void* base, MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm, MPI_Win* win) {
  return create_window(PMPI_Win_create_c, base, size, unit, info, comm, win);
}

int MPI_Win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win* win) {
  const int result = PMPI_Win_create_dynamic(info, comm, win);
  if (result == MPI_SUCCESS && choice.any_rank_receives) window_of(*win)->shifts.emplace(comm);
  return result;
}

// One datatype may reach many regions, so all lie in one mirror, which is centred on the first.
int MPI_Win_attach(MPI_Win win, void* base, MPI_Aint size) {
  constexpr Address reach = (8 << 20) - 4096;
  const std::shared_ptr<Window> window = windows.find(win);
  if (!choice.receives || !window || !window->shifts || size < 0) return PMPI_Win_attach(win, base, size);
  const Range range{address_of(base), address_of(base) + size};
  const std::lock_guard lock(window->mutex);
  if (!window->memory) {
    window->memory.emplace(Range{range.start - std::min(range.start, reach), range.start + reach}, true);
    window->shifts->publish(window->memory->shift());
  }
  if (!window->memory->has_room_for(range)) fail("a window's regions must lie within 8 MiB of its first");
  const int result = PMPI_Win_attach(win, pointer_to(range.start + window->memory->shift()), size);
  if (result != MPI_SUCCESS || size == 0) return result;
  window->memory->add(range);
  choice.has_mirrored = true;
  return result;
}

int MPI_Win_detach(MPI_Win win, const void* base) {
  const std::shared_ptr<Window> window = windows.find(win);
  if (!window || !window->shifts) return PMPI_Win_detach(win, base);
  const std::lock_guard lock(window->mutex);
  if (!window->memory) return PMPI_Win_detach(win, base);
  const int result = PMPI_Win_detach(win, pointer_to(address_of(base) + window->memory->shift()));
  if (result == MPI_SUCCESS) window->memory->remove(address_of(base));
  return result;
}

int MPI_Win_get_attr(MPI_Win win, int key, void* value, int* flag) {
  const int result = PMPI_Win_get_attr(win, key, value, flag);
  const std::shared_ptr<Window> window = windows.find(win);
  if (result == MPI_SUCCESS && key == MPI_WIN_BASE && window && window->host_base)
    *static_cast<char**>(value) =
        pointer_to(address_of(*static_cast<void**>(value)) - window->memory->shift());
  return result;
}

int MPI_Win_free(MPI_Win* win) {
  const MPI_Win handle = win ? *win : MPI_WIN_NULL;
  const std::shared_ptr<Window> window = windows.find(handle);
  const int result = synchronise(handle, all_targets, PMPI_Win_free, win);
  if (!window || *win != MPI_WIN_NULL) return result;
  if (window->shifts) window->shifts->free();
  windows.erase(handle, window);
  return result;
}

// In the unified memory model, a barrier is all that many programs put between a store and an access.
int MPI_Barrier(MPI_Comm comm) {
  for (const auto& window : windows.all()) window->before_synchronisation();
  const int result = PMPI_Barrier(comm);
  for (const auto& window : windows.all()) window->after_synchronisation(no_target, 0);
  return result;
}

int MPI_Win_fence(int mode, MPI_Win win) { return synchronise(win, all_targets, PMPI_Win_fence, mode, win); }
int MPI_Win_start(MPI_Group group, int mode, MPI_Win win) {
  return synchronise(win, no_target, PMPI_Win_start, group, mode, win);
}
int MPI_Win_complete(MPI_Win win) { return synchronise(win, all_targets, PMPI_Win_complete, win); }
int MPI_Win_post(MPI_Group group, int mode, MPI_Win win) {
  return synchronise(win, no_target, PMPI_Win_post, group, mode, win);
}
int MPI_Win_wait(MPI_Win win) { return synchronise(win, no_target, PMPI_Win_wait, win); }
int MPI_Win_test(MPI_Win win, int* flag) { return synchronise(win, no_target, PMPI_Win_test, win, flag); }
int MPI_Win_lock(int type, int rank, int mode, MPI_Win win) {
  return synchronise(win, no_target, PMPI_Win_lock, type, rank, mode, win);
}
int MPI_Win_unlock(int rank, MPI_Win win) { return synchronise(win, rank, PMPI_Win_unlock, rank, win); }
int MPI_Win_lock_all(int mode, MPI_Win win) {
  return synchronise(win, no_target, PMPI_Win_lock_all, mode, win);
}
int MPI_Win_unlock_all(MPI_Win win) { return synchronise(win, all_targets, PMPI_Win_unlock_all, win); }
int MPI_Win_flush(int rank, MPI_Win win) { return synchronise(win, rank, PMPI_Win_flush, rank, win); }
int MPI_Win_flush_all(MPI_Win win) { return synchronise(win, all_targets, PMPI_Win_flush_all, win); }
int MPI_Win_flush_local(int rank, MPI_Win win) {
  return synchronise(win, rank, PMPI_Win_flush_local, rank, win);
}
int MPI_Win_flush_local_all(MPI_Win win) {
  return synchronise(win, all_targets, PMPI_Win_flush_local_all, win);
}
int MPI_Win_sync(MPI_Win win) { return synchronise(win, no_target, PMPI_Win_sync, win); }
