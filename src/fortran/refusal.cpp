#include "fortran/refusal.hpp"

#include <map>
#include <mutex>
#include <new>

namespace weft::fortran {

int code_of_refusal(const char* call) try {
  try {
    throw;
  } catch (const Refusal& refusal) {
    static std::mutex mutex;
    static auto& codes = *new std::map<std::string, int>;  // by text, so that repeated errors share a code
    const std::lock_guard lock(mutex);
    const auto [entry, is_new] = codes.try_emplace(call + (": " + refusal.reason), refusal.error_class);
    if (is_new && PMPI_Add_error_code(refusal.error_class, &entry->second) == MPI_SUCCESS)
      PMPI_Add_error_string(entry->second, entry->first.c_str());
    return entry->second;
  }
} catch (const std::bad_alloc&) {
  return MPI_ERR_NO_MEM;
}

}  // namespace weft::fortran
