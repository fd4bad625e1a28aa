// Fortran's special addresses, such as MPI_IN_PLACE. They are variables in common blocks.
//
// A Fortran executable or library may have its own copy of the blocks, and all must bind to the same one as
// this file. So the C library and mpiexec's preloaded module define them too: one of those comes before any
// library that dlopen loads. They are in .data there, which makes GNU ld refer to them instead of making a
// copy.
#include <dlfcn.h>

#include <atomic>
#include <string_view>

#include "fortran/arguments.hpp"

// The preloaded module sets this once the program has used RTLD_DEEPBIND.
extern "C" [[gnu::weak, gnu::visibility("default")]] const std::atomic<bool> weft_has_deep_binding;

namespace {

#ifdef OPEN_MPI
constexpr const char* some_block = "mpi_fortran_bottom_";
#else
constexpr const char* some_block = "mpipriv1_";
#endif

// The C library's blocks lie within `blocks_span` of this address.
const std::uintptr_t library_blocks = [] {
  Dl_info own;
  ::dladdr(some_block, &own);
  return reinterpret_cast<std::uintptr_t>(
      ::dlsym(::dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD), some_block));
}();
constexpr std::uintptr_t blocks_span = 1024;

[[gnu::cold]] const void* look_up_in_own_block(const void* address) {
  Dl_info found;
  if (!::dladdr(address, &found) || !found.dli_sname) return address;
  const std::string_view name = found.dli_sname;
  if (!name.starts_with("mpipriv") && !name.starts_with("mpifcmb") && !name.starts_with("mpi_fortran_"))
    return address;
  const auto* own = static_cast<const char*>(::dlsym(RTLD_DEFAULT, found.dli_sname));
  return own ? own + (static_cast<const char*>(address) - static_cast<const char*>(found.dli_saddr))
             : address;
}

// A library that was opened with RTLD_DEEPBIND uses its own copies of the blocks, or else the C library's.
// Only their names identify them. For an address in one, this gives the same place in the copy that this file
// is bound to.
const void* in_own_block(const void* address, const auto&... candidates) {
  if ((candidates.is(address) || ...)) return address;
  const bool may_be_elsewhere =
      reinterpret_cast<std::uintptr_t>(address) - library_blocks + blocks_span < 2 * blocks_span ||
      (&weft_has_deep_binding && weft_has_deep_binding.load(std::memory_order_relaxed));
  return may_be_elsewhere ? look_up_in_own_block(address) : address;
}

// MPICH has one variable for mpi_f08, and another for the other bindings.
struct Sentinel {
  void* first;
  void* second = first;

  bool is(const void* address) const { return address == first || address == second; }
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
#ifdef OPEN_MPI

extern int mpi_fortran_bottom_, mpi_fortran_in_place_, mpi_fortran_buffer_automatic_;
extern int mpi_fortran_unweighted_, mpi_fortran_weights_empty_, mpi_fortran_errcodes_ignore_;
extern char mpi_fortran_argv_null_, mpi_fortran_argvs_null_;

constexpr Sentinel bottom{&mpi_fortran_bottom_}, in_place{&mpi_fortran_in_place_};
constexpr Sentinel buffer_automatic{&mpi_fortran_buffer_automatic_};
constexpr Sentinel unweighted{&mpi_fortran_unweighted_}, weights_empty{&mpi_fortran_weights_empty_};
constexpr Sentinel errcodes_ignore{&mpi_fortran_errcodes_ignore_};
constexpr Sentinel status_ignore{mpi_fortran_status_ignore_}, statuses_ignore{mpi_fortran_statuses_ignore_};
constexpr Sentinel argv_null{&mpi_fortran_argv_null_}, argvs_null{&mpi_fortran_argvs_null_};

#else

// As in spec/fortran/common_blocks.in.
extern int mpipriv1_[2 + MPI_F_STATUS_SIZE], mpipriv2_[MPI_F_STATUS_SIZE + 1], mpifcmb5_, mpifcmb9_,
    mpifcmba_;
extern char mpiprivc_[2];

#ifdef MPICH
#define WEFT_IN_F08(name) &name
#define WEFT_LINK_CONSTANT(name) __mpi_f08_link_constants_MOD_mpi_##name
int MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE;
extern MPI_Status MPIR_F08_MPI_STATUS_IGNORE_OBJ, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
char WEFT_LINK_CONSTANT(argv_null), WEFT_LINK_CONSTANT(argvs_null);
int WEFT_LINK_CONSTANT(buffer_automatic), WEFT_LINK_CONSTANT(errcodes_ignore);
int WEFT_LINK_CONSTANT(unweighted), WEFT_LINK_CONSTANT(weights_empty);
#else
#define WEFT_IN_F08(name)
#endif

constexpr Sentinel bottom{&mpipriv1_[0], WEFT_IN_F08(MPIR_F08_MPI_BOTTOM)};
constexpr Sentinel in_place{&mpipriv1_[1], WEFT_IN_F08(MPIR_F08_MPI_IN_PLACE)};
constexpr Sentinel buffer_automatic{&mpifcmba_, WEFT_IN_F08(WEFT_LINK_CONSTANT(buffer_automatic))};
constexpr Sentinel unweighted{&mpifcmb5_, WEFT_IN_F08(WEFT_LINK_CONSTANT(unweighted))};
constexpr Sentinel weights_empty{&mpifcmb9_, WEFT_IN_F08(WEFT_LINK_CONSTANT(weights_empty))};
constexpr Sentinel errcodes_ignore{&mpipriv2_[MPI_F_STATUS_SIZE],
                                   WEFT_IN_F08(WEFT_LINK_CONSTANT(errcodes_ignore))};
constexpr Sentinel status_ignore{&mpipriv1_[2], WEFT_IN_F08(MPIR_F08_MPI_STATUS_IGNORE_OBJ)};
constexpr Sentinel statuses_ignore{&mpipriv2_[0], WEFT_IN_F08(MPIR_F08_MPI_STATUSES_IGNORE_OBJ)};
constexpr Sentinel argv_null{&mpiprivc_[1], WEFT_IN_F08(WEFT_LINK_CONSTANT(argv_null))};
constexpr Sentinel argvs_null{&mpiprivc_[0], WEFT_IN_F08(WEFT_LINK_CONSTANT(argvs_null))};

#endif
}
#pragma GCC visibility pop

namespace weft::fortran {

void* as_buffer(void* address) {
  const void* place = in_own_block(address, bottom, in_place, buffer_automatic);
  if (bottom.is(place)) return MPI_BOTTOM;
  if (in_place.is(place)) return MPI_IN_PLACE;
  return buffer_automatic.is(place) ? MPI_BUFFER_AUTOMATIC : address;
}

// Accepts both MPI_STATUS_IGNORE and MPI_STATUSES_IGNORE, which programs mix up because they are equal in C.
MPI_Status* as_status(int* status) {
  const void* place = in_own_block(status, status_ignore, statuses_ignore);
  const bool is_ignored = status_ignore.is(place) || statuses_ignore.is(place);
  return is_ignored ? MPI_STATUS_IGNORE : reinterpret_cast<MPI_Status*>(status);
}

int* as_weights(int* weights) {
  const void* place = in_own_block(weights, unweighted, weights_empty);
  if (unweighted.is(place)) return MPI_UNWEIGHTED;
  return weights_empty.is(place) ? MPI_WEIGHTS_EMPTY : weights;
}

int* as_errcodes(int* codes) {
  return errcodes_ignore.is(in_own_block(codes, errcodes_ignore)) ? MPI_ERRCODES_IGNORE : codes;
}

bool is_no_arguments(const char* strings) {
  const void* place = in_own_block(strings, argv_null, argvs_null);
  return argv_null.is(place) || argvs_null.is(place);
}

void translate_automatic_buffer(void* pointer) {
  void*& address = *static_cast<void**>(pointer);
  if (address == MPI_BUFFER_AUTOMATIC) address = buffer_automatic.first;
}

}  // namespace weft::fortran
