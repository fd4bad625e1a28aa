// Hydra and Slurm's pmi2 plug-in both answer PMI-1 on a socket that the rank inherits.
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>

#include "base/error.hpp"
#include "bootstrap/foreign_launcher.hpp"
#include "bootstrap/pmi_client.hpp"

namespace weft {
namespace {

// Duplicates PMI_FD. The original stays open, so that its number is never reused, but is closed on exec.
os::Descriptor take_pmi_socket() {
  const int inherited = environment_number("PMI_FD");
  struct stat file {};
  if (::fstat(inherited, &file) != 0 || !S_ISSOCK(file.st_mode))
    fail(ErrorClass::other,
         "cannot join the job: the launcher's connection, PMI_FD={}, is closed. A wrapper must leave it open "
         "(in Python, close_fds=False); set WEFT_BOOTSTRAP=singleton to run this process on its own",
         inherited);
  ::fcntl(inherited, F_SETFD, FD_CLOEXEC);
  return os::Descriptor(::fcntl(inherited, F_DUPFD_CLOEXEC, 0));
}

class PmiLauncher final : public ForeignLauncher {
 public:
  PmiLauncher() {
    identity_.self.rank = environment_number("PMI_RANK");
    identity_.size = environment_number("PMI_SIZE");
    if (own_rank() >= identity_.size)
      fail(ErrorClass::other, "the launcher gave PMI_RANK={} in a job of PMI_SIZE={}", own_rank(),
           identity_.size);
    const pmi::Line response = server_.call("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init");
    if (response.field("rc") != "0")
      fail(ErrorClass::other, "the launcher does not serve PMI-1: {:.200}", response.text());
    const int longest_value = server_.call("cmd=get_maxes", "maxes").number("vallen_max", 16, INT_MAX);
    server_.use_key_value_store(server_.call("cmd=get_my_kvsname", "my_kvsname").field("kvsname"),
                                std::min(longest_value, longest_safe_value));
    identity_.app_number =
        std::max(server_.call("cmd=get_appnum", "appnum").number("appnum", -1, INT_MAX), 0);
    identity_.universe_size =
        server_.call("cmd=get_universe_size", "universe_size").number("size", -1, INT_MAX);
  }

  std::optional<Placement> given_placement() override {
    return Placement::parse(identity_.size, server_.get("PMI_process_mapping").value_or(""));
  }

  void publish(std::string_view key, std::string_view value) override {
    server_.publish(own_rank(), key, value);
  }
  void fence() override { server_.fence(); }
  std::optional<std::string> look_up(int rank, std::string_view key) override {
    return server_.look_up(rank, key);
  }
  void finalize() override { server_.finalize(); }
  void request_abort(int exit_status) override {
    server_.send(fmt::format("cmd=abort exitcode={}", exit_status));
  }

 private:
  // Slurm offers values of 1,024 bytes, but reads whole lines into a buffer of that size.
  static constexpr int longest_safe_value = 640;

  pmi::Client server_{take_pmi_socket()};
};

}  // namespace

std::unique_ptr<Bootstrap> join_pmi_launcher() {
  auto launcher = std::make_unique<PmiLauncher>();
  launcher->join();
  return launcher;
}

}  // namespace weft
