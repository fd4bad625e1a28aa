#include "fortran/callbacks.hpp"

#include <memory>
#include <mutex>
#include <set>
#include <unordered_set>

// The predefined callbacks. Fortran can call them as well as pass them.
#pragma GCC visibility push(default)
extern "C" {

void mpi_comm_dup_fn_(int*, int*, MPI_Aint*, const MPI_Aint* in, MPI_Aint* out, int* flag, int* ierror) {
  *out = *in;
  *flag = 1;
  *ierror = MPI_SUCCESS;
}

void mpi_dup_fn_(int*, int*, int*, const int* in, int* out, int* flag, int* ierror) {
  *out = *in;
  *flag = 1;
  *ierror = MPI_SUCCESS;
}

void mpi_null_copy_fn_(int*, int*, void*, void*, void*, int* flag, int* ierror) {
  *flag = 0;
  *ierror = MPI_SUCCESS;
}

void mpi_null_delete_fn_(int*, int*, void*, void*, int* ierror) { *ierror = MPI_SUCCESS; }

// Only their addresses matter.
void mpi_conversion_fn_null_() {}
void mpi_conversion_fn_null_c_() {}

WEFT_ALIAS(mpi_type_dup_fn_, mpi_comm_dup_fn_)
WEFT_ALIAS(mpi_win_dup_fn_, mpi_comm_dup_fn_)
WEFT_ALIAS(mpi_comm_null_copy_fn_, mpi_null_copy_fn_)
WEFT_ALIAS(mpi_type_null_copy_fn_, mpi_null_copy_fn_)
WEFT_ALIAS(mpi_win_null_copy_fn_, mpi_null_copy_fn_)
WEFT_ALIAS(mpi_comm_null_delete_fn_, mpi_null_delete_fn_)
WEFT_ALIAS(mpi_type_null_delete_fn_, mpi_null_delete_fn_)
WEFT_ALIAS(mpi_win_null_delete_fn_, mpi_null_delete_fn_)

#ifndef MPI_ABI_VERSION  // MPICH and Open MPI have a module of the same name
#define WEFT_F08_CALLBACKS(kind)                                                   \
  WEFT_ALIAS(__mpi_f08_callbacks_MOD_mpi_##kind##_dup_fn, mpi_comm_dup_fn_)        \
  WEFT_ALIAS(__mpi_f08_callbacks_MOD_mpi_##kind##_null_copy_fn, mpi_null_copy_fn_) \
  WEFT_ALIAS(__mpi_f08_callbacks_MOD_mpi_##kind##_null_delete_fn, mpi_null_delete_fn_)
WEFT_F08_CALLBACKS(comm)
WEFT_F08_CALLBACKS(type)
WEFT_F08_CALLBACKS(win)
WEFT_ALIAS(__mpi_f08_callbacks_MOD_mpi_conversion_fn_null, mpi_conversion_fn_null_)
WEFT_ALIAS(__mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c, mpi_conversion_fn_null_c_)
#endif
}
#pragma GCC visibility pop

namespace weft::fortran {
namespace {

struct CallbackStore {
  std::mutex mutex;
  std::set<Closure> closures;
  std::unordered_set<void*> boxes;
};

// Never destroyed, as a program may finalize MPI while it exits.
CallbackStore& store = *new CallbackStore;

bool points_to_int(int key) {
  for (const int each : {MPI_TAG_UB, MPI_HOST, MPI_IO, MPI_WTIME_IS_GLOBAL, MPI_APPNUM, MPI_LASTUSEDCODE,
                         MPI_UNIVERSE_SIZE, MPI_WIN_DISP_UNIT, MPI_WIN_CREATE_FLAVOR, MPI_WIN_MODEL, MPIX_FT})
    if (key == each) return true;
  return false;
}

// Other MPIs pass these procedures the user's own extra_state variable, so changes are written back.
template <class... Arguments>
int call_for_request(RequestClosure& closure, Procedure procedure, Arguments*... arguments) {
  MPI_Aint extra_state = closure.extra_state;
  const int code = call(procedure, &extra_state, arguments...);
  if (extra_state != closure.extra_state) *closure.variable = closure.extra_state = extra_state;
  return code;
}

}  // namespace

void* intern(const Closure& closure) {
  const std::lock_guard lock(store.mutex);
  return const_cast<Closure*>(&*store.closures.insert(closure).first);
}

void* box(MPI_Aint value) {
  const std::lock_guard lock(store.mutex);
  return *store.boxes.insert(new MPI_Aint(value)).first;
}

bool is_box(void* attribute) {
  const std::lock_guard lock(store.mutex);
  return store.boxes.contains(attribute);
}

void drop_box(void* attribute) {
  const std::lock_guard lock(store.mutex);
  if (store.boxes.erase(attribute)) delete static_cast<MPI_Aint*>(attribute);
}

MPI_Aint attribute_value(int key, void* attribute) {
  if (points_to_int(key)) return *static_cast<int*>(attribute);
  if (key == MPI_WIN_SIZE || is_box(attribute)) return *static_cast<MPI_Aint*>(attribute);
  return reinterpret_cast<MPI_Aint>(attribute);
}

int as_key(int key) {
#ifdef MPICH
  // MPICH's predefined keys are one higher in Fortran.
  if (key > 0 && (points_to_int(key - 1) || key - 1 == MPI_WIN_BASE || key - 1 == MPI_WIN_SIZE))
    return key - 1;
#endif
  return key;
}

bool is_no_conversion(Procedure procedure) {
#ifndef MPI_ABI_VERSION
  if (procedure == __mpi_f08_callbacks_MOD_mpi_conversion_fn_null ||
      procedure == __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c)
    return true;
#endif
  return procedure == mpi_conversion_fn_null_ || procedure == mpi_conversion_fn_null_c_;
}

int measure_extent(MPI_Datatype datatype, MPI_Aint* extent, void* state) {
  Closure closure = *static_cast<const Closure*>(state);
  int type = narrow(datatype);
  return call(closure.procedures[2], &type, extent, &closure.extra_state);
}

int query_request(void* state, MPI_Status* status) {
  auto& closure = *static_cast<RequestClosure*>(state);
  return call_for_request(closure, closure.query, status);
}

int free_request(void* state) {
  const std::unique_ptr<RequestClosure> closure(static_cast<RequestClosure*>(state));
  return call_for_request(*closure, closure->free);
}

int cancel_request(void* state, int is_complete) {
  auto& closure = *static_cast<RequestClosure*>(state);
  return call_for_request(closure, closure.cancel, &is_complete);
}

}  // namespace weft::fortran
