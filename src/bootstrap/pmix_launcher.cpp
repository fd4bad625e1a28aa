// PMIx has no stable wire format, so this goes through the site's client library, loaded on demand.
#include <dlfcn.h>
#include <pmix.h>
#include <sys/prctl.h>

#include <cstdlib>

#include "bootstrap/foreign_launcher.hpp"
#include "os/thread.hpp"

namespace weft {
namespace {

// libpmix and its functions. It is never unloaded, as it leaves handlers and thread keys behind.
class PmixLibrary {
  void* handle_;

  template <class Function>
  Function* find(const char* name) const {
    void* symbol = ::dlsym(handle_, name);
    if (!symbol) fail(ErrorClass::other, "the PMIx library has no {}", name);
    return reinterpret_cast<Function*>(symbol);
  }

  static void* load(const std::string& name) {
    if (void* handle = ::dlopen(name.c_str(), RTLD_NOW | RTLD_GLOBAL)) return handle;
    fail(ErrorClass::other,
         "cannot join the job: its launcher speaks PMIx, and {}. Install PMIx, name its library in "
         "WEFT_PMIX_LIBRARY, or start the job with Weft's mpiexec or srun --mpi=pmi2",
         ::dlerror());
  }

 public:
  explicit PmixLibrary(const std::string& name) : handle_(load(name)) {}

#define WEFT_PMIX_FUNCTION(name) \
  decltype(PMIx_##name)* const name = find<decltype(PMIx_##name)>("PMIx_" #name)
  WEFT_PMIX_FUNCTION(Init);
  WEFT_PMIX_FUNCTION(Finalize);
  WEFT_PMIX_FUNCTION(Abort);
  WEFT_PMIX_FUNCTION(Put);
  WEFT_PMIX_FUNCTION(Commit);
  WEFT_PMIX_FUNCTION(Fence);
  WEFT_PMIX_FUNCTION(Get);
  WEFT_PMIX_FUNCTION(Error_string);
#undef WEFT_PMIX_FUNCTION
};

// Frees a number, string or byte object. Old versions of libpmix export no function for this.
struct ReleasePmixValue {
  void operator()(pmix_value_t* value) const {
    if (value->type == PMIX_STRING) std::free(value->data.string);
    if (value->type == PMIX_BYTE_OBJECT) std::free(value->data.bo.bytes);
    std::free(value);
  }
};

pmix_info_t pmix_flag(std::string_view key) {
  pmix_info_t info{};
  key.copy(info.key, PMIX_MAX_KEYLEN);
  info.value.type = PMIX_BOOL;
  info.value.data.flag = true;
  return info;
}

class PmixLauncher final : public ForeignLauncher {
 public:
  explicit PmixLauncher(const std::string& library) : pmix_(library) {
    const os::SignalsBlocked blocked;  // PMIx's threads inherit the mask
    // They also inherit the name, by which the deadlock detector knows that they make no MPI call.
    char name[16]{};
    ::prctl(PR_GET_NAME, name);
    ::prctl(PR_SET_NAME, fmt::format("{}pmix", os::thread_prefix).c_str());
    const pmix_status_t status = pmix_.Init(&self_, nullptr, 0);
    ::prctl(PR_SET_NAME, name);
    check(status, "cannot join the job through PMIx");
    const auto size = number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
    if (!size || self_.rank >= static_cast<pmix_rank_t>(*size))
      fail(ErrorClass::other, "cannot join the job: PMIx does not give its size");
    identity_.self.rank = static_cast<int>(self_.rank);
    identity_.size = *size;
    identity_.app_number = number(self_.rank, PMIX_APPNUM).value_or(0);
    identity_.universe_size = number(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE).value_or(0);
  }

  std::optional<Placement> given_placement() override {
    if (number(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE) == identity_.size)
      return Placement(identity_.size, {{0, 1, 1}});
    return std::nullopt;
  }

  // A rank speaks only for its own node, because PMIx's keys for other nodes are unreliable. From PMIx 5,
  // PMIX_HOSTNAME is the host's own name for the caller but the launcher's name for other ranks, and
  // Slurm 22.05 gives a wrong PMIX_NODEID for a rank on another node.
  std::string node_name() override {
    const auto id = number(self_.rank, PMIX_NODEID);
    return id ? std::to_string(*id) : host_name();
  }
  std::string ranks_on_node() override {
    const auto peers = get(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS);
    return peers && peers->type == PMIX_STRING && peers->data.string ? peers->data.string : "";
  }

  void publish(std::string_view key, std::string_view value) override {
    std::string bytes = fmt::format(".{}", value);  // PMIx cannot tell an empty value from none
    pmix_value_t wrapped{};
    wrapped.type = PMIX_BYTE_OBJECT;
    wrapped.data.bo = {bytes.data(), bytes.size()};
    check(pmix_.Put(PMIX_GLOBAL, own_key(key).c_str(), &wrapped), "cannot publish through PMIx");
  }

  void fence() override {
    check(pmix_.Commit(), "cannot publish through PMIx");
    const pmix_proc_t all = process(PMIX_RANK_WILDCARD);
    const pmix_info_t collect = pmix_flag(PMIX_COLLECT_DATA);
    check(pmix_.Fence(&all, 1, &collect, 1), "the ranks could not synchronise through PMIx");
  }

  std::optional<std::string> look_up(int rank, std::string_view key) override {
    const auto value = get(rank, own_key(key).c_str());
    if (!value || value->type != PMIX_BYTE_OBJECT || value->data.bo.size == 0) return std::nullopt;
    return std::string(value->data.bo.bytes + 1, value->data.bo.size - 1);
  }

  void finalize() override { check(pmix_.Finalize(nullptr, 0), "cannot leave the job through PMIx"); }
  void request_abort(int exit_status) override { pmix_.Abort(exit_status, "aborted by Weft", nullptr, 0); }

 private:
  static std::string own_key(std::string_view key) { return fmt::format("weft.{}", key); }

  void check(pmix_status_t status, std::string_view failure) const {
    if (status != PMIX_SUCCESS) fail(ErrorClass::other, "{}: {}", failure, pmix_.Error_string(status));
  }

  pmix_proc_t process(pmix_rank_t rank) const {
    pmix_proc_t other = self_;
    other.rank = rank;
    return other;
  }

  // The fence has collected all there is, so a missing key is not waited for.
  std::unique_ptr<pmix_value_t, ReleasePmixValue> get(pmix_rank_t rank, const char* key) const {
    const pmix_proc_t owner = process(rank);
    const pmix_info_t immediate = pmix_flag(PMIX_IMMEDIATE);
    pmix_value_t* value = nullptr;
    if (pmix_.Get(&owner, key, &immediate, 1, &value) != PMIX_SUCCESS) return nullptr;
    return std::unique_ptr<pmix_value_t, ReleasePmixValue>(value);
  }

  std::optional<int> number(pmix_rank_t rank, const char* key) const {
    const auto value = get(rank, key);
    if (value && value->type == PMIX_UINT32) return static_cast<int>(value->data.uint32);
    if (value && value->type == PMIX_INT) return value->data.integer;
    return std::nullopt;
  }

  PmixLibrary pmix_;
  pmix_proc_t self_{};
};

}  // namespace

std::unique_ptr<Bootstrap> join_pmix_launcher(const std::string& library) {
  auto launcher = std::make_unique<PmixLauncher>(library);
  launcher->join();
  return launcher;
}

}  // namespace weft
