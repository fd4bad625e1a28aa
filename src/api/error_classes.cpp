// The table of the standard error classes.
#include "api/error_codes.hpp"

namespace weft::api {
namespace {

// In the order of ErrorClass, followed by those that the engine never raises.
constexpr StandardClass standard_classes[] = {
    {&Abi::success, "MPI_SUCCESS", "no error"},
    {&Abi::err_buffer, "MPI_ERR_BUFFER", "invalid buffer"},
    {&Abi::err_count, "MPI_ERR_COUNT", "invalid count"},
    {&Abi::err_type, "MPI_ERR_TYPE", "invalid datatype"},
    {&Abi::err_tag, "MPI_ERR_TAG", "invalid tag"},
    {&Abi::err_comm, "MPI_ERR_COMM", "invalid communicator"},
    {&Abi::err_rank, "MPI_ERR_RANK", "invalid rank"},
    {&Abi::err_request, "MPI_ERR_REQUEST", "invalid request"},
    {&Abi::err_root, "MPI_ERR_ROOT", "invalid root"},
    {&Abi::err_group, "MPI_ERR_GROUP", "invalid group"},
    {&Abi::err_op, "MPI_ERR_OP", "invalid operation"},
    {&Abi::err_topology, "MPI_ERR_TOPOLOGY", "invalid topology"},
    {&Abi::err_dims, "MPI_ERR_DIMS", "invalid dimensions"},
    {&Abi::err_arg, "MPI_ERR_ARG", "invalid argument"},
    {&Abi::err_unknown, "MPI_ERR_UNKNOWN", "unknown error"},
    {&Abi::err_truncate, "MPI_ERR_TRUNCATE", "message longer than the receive buffer"},
    {&Abi::err_other, "MPI_ERR_OTHER", "error of no other class"},
    {&Abi::err_intern, "MPI_ERR_INTERN", "internal error"},
    {&Abi::err_pending, "MPI_ERR_PENDING", "request still pending"},
    {&Abi::err_in_status, "MPI_ERR_IN_STATUS", "see the error field of each status"},
    {&Abi::err_access, "MPI_ERR_ACCESS", "permission denied"},
    {&Abi::err_amode, "MPI_ERR_AMODE", "invalid access mode"},
    {&Abi::err_assert, "MPI_ERR_ASSERT", "invalid assertion"},
    {&Abi::err_bad_file, "MPI_ERR_BAD_FILE", "invalid file name"},
    {&Abi::err_base, "MPI_ERR_BASE", "invalid base address"},
    {&Abi::err_conversion, "MPI_ERR_CONVERSION", "data conversion failed"},
    {&Abi::err_disp, "MPI_ERR_DISP", "invalid displacement"},
    {&Abi::err_dup_datarep, "MPI_ERR_DUP_DATAREP", "data representation already registered"},
    {&Abi::err_file_exists, "MPI_ERR_FILE_EXISTS", "file exists"},
    {&Abi::err_file_in_use, "MPI_ERR_FILE_IN_USE", "file in use"},
    {&Abi::err_file, "MPI_ERR_FILE", "invalid file handle"},
    {&Abi::err_info_key, "MPI_ERR_INFO_KEY", "invalid info key"},
    {&Abi::err_info_nokey, "MPI_ERR_INFO_NOKEY", "no such info key"},
    {&Abi::err_info_value, "MPI_ERR_INFO_VALUE", "invalid info value"},
    {&Abi::err_info, "MPI_ERR_INFO", "invalid info object"},
    {&Abi::err_io, "MPI_ERR_IO", "input or output failed"},
    {&Abi::err_keyval, "MPI_ERR_KEYVAL", "invalid attribute key"},
    {&Abi::err_locktype, "MPI_ERR_LOCKTYPE", "invalid lock type"},
    {&Abi::err_name, "MPI_ERR_NAME", "no such service name"},
    {&Abi::err_no_mem, "MPI_ERR_NO_MEM", "out of memory"},
    {&Abi::err_not_same, "MPI_ERR_NOT_SAME", "ranks disagree on a collective call"},
    {&Abi::err_no_space, "MPI_ERR_NO_SPACE", "no space left"},
    {&Abi::err_no_such_file, "MPI_ERR_NO_SUCH_FILE", "no such file"},
    {&Abi::err_port, "MPI_ERR_PORT", "invalid port name"},
    {&Abi::err_quota, "MPI_ERR_QUOTA", "quota exceeded"},
    {&Abi::err_read_only, "MPI_ERR_READ_ONLY", "file is read-only"},
    {&Abi::err_rma_attach, "MPI_ERR_RMA_ATTACH", "memory cannot be attached"},
    {&Abi::err_rma_conflict, "MPI_ERR_RMA_CONFLICT", "conflicting accesses to a window"},
    {&Abi::err_rma_range, "MPI_ERR_RMA_RANGE", "access outside the window"},
    {&Abi::err_rma_shared, "MPI_ERR_RMA_SHARED", "memory cannot be shared"},
    {&Abi::err_rma_sync, "MPI_ERR_RMA_SYNC", "wrong synchronization of a window"},
    {&Abi::err_service, "MPI_ERR_SERVICE", "invalid service name"},
    {&Abi::err_size, "MPI_ERR_SIZE", "invalid size"},
    {&Abi::err_spawn, "MPI_ERR_SPAWN", "processes could not be started"},
    {&Abi::err_unsupported_datarep, "MPI_ERR_UNSUPPORTED_DATAREP", "unsupported data representation"},
    {&Abi::err_unsupported_operation, "MPI_ERR_UNSUPPORTED_OPERATION", "unsupported operation"},
    {&Abi::err_win, "MPI_ERR_WIN", "invalid window"},
    {&Abi::err_rma_flavor, "MPI_ERR_RMA_FLAVOR", "wrong flavor of window"},
    {&Abi::err_proc_aborted, "MPI_ERR_PROC_ABORTED", "a peer process has ended"},
    {&Abi::err_value_too_large, "MPI_ERR_VALUE_TOO_LARGE", "value too large for its variable"},
    {&Abi::err_session, "MPI_ERR_SESSION", "invalid session"},
    {&Abi::err_errhandler, "MPI_ERR_ERRHANDLER", "invalid error handler"},
    {&Abi::err_abi, "MPI_ERR_ABI", "error in the use of the ABI"},
    {&Abi::err_revoked, "MPI_ERR_REVOKED", "the communicator has been revoked"},
    {&Abi::err_proc_failed, "MPI_ERR_PROC_FAILED", "a process has failed"},
    {&Abi::err_proc_failed_pending, "MPI_ERR_PROC_FAILED_PENDING", "a possible sender has failed"},
    {&Abi::t_err_cannot_init, "MPI_T_ERR_CANNOT_INIT", "the tool interface cannot be initialized"},
    {&Abi::t_err_not_accessible, "MPI_T_ERR_NOT_ACCESSIBLE", "not accessible now"},
    {&Abi::t_err_not_initialized, "MPI_T_ERR_NOT_INITIALIZED", "the tool interface is not initialized"},
    {&Abi::t_err_not_supported, "MPI_T_ERR_NOT_SUPPORTED", "not supported by the tool interface"},
    {&Abi::t_err_memory, "MPI_T_ERR_MEMORY", "out of memory"},
    {&Abi::t_err_invalid, "MPI_T_ERR_INVALID", "invalid use of the tool interface"},
    {&Abi::t_err_invalid_index, "MPI_T_ERR_INVALID_INDEX", "invalid index"},
    {&Abi::t_err_invalid_item, "MPI_T_ERR_INVALID_ITEM", "invalid item"},
    {&Abi::t_err_invalid_session, "MPI_T_ERR_INVALID_SESSION", "invalid session of the tool interface"},
    {&Abi::t_err_invalid_handle, "MPI_T_ERR_INVALID_HANDLE", "invalid handle"},
    {&Abi::t_err_invalid_name, "MPI_T_ERR_INVALID_NAME", "invalid name"},
    {&Abi::t_err_out_of_handles, "MPI_T_ERR_OUT_OF_HANDLES", "no more handles"},
    {&Abi::t_err_out_of_sessions, "MPI_T_ERR_OUT_OF_SESSIONS", "no more sessions"},
    {&Abi::t_err_cvar_set_not_now, "MPI_T_ERR_CVAR_SET_NOT_NOW", "the variable cannot be set now"},
    {&Abi::t_err_cvar_set_never, "MPI_T_ERR_CVAR_SET_NEVER", "the variable cannot be set any more"},
    {&Abi::t_err_pvar_no_write, "MPI_T_ERR_PVAR_NO_WRITE", "the variable cannot be written or reset"},
    {&Abi::t_err_pvar_no_startstop, "MPI_T_ERR_PVAR_NO_STARTSTOP",
     "the variable cannot be started or stopped"},
    {&Abi::t_err_pvar_no_atomic, "MPI_T_ERR_PVAR_NO_ATOMIC", "the variable cannot be read and reset at once"},
};

static_assert(standard_classes[static_cast<int>(ErrorClass::proc_failed)].constant == &Abi::err_proc_failed);

}  // namespace

const StandardClass& standard_class(ErrorClass error_class) {
  return standard_classes[static_cast<int>(error_class)];
}

const StandardClass* find_standard_class(int number) {
  for (const StandardClass& candidate : standard_classes)
    if (candidate.number() == number && number != absent_constant) return &candidate;
  return nullptr;
}

}  // namespace weft::api
