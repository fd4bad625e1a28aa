#include "bootstrap/guest.hpp"

#include <poll.h>
#include <sys/ioctl.h>

#include <climits>
#include <cstdio>
#include <vector>

#include "base/error.hpp"
#include "bootstrap/door.hpp"
#include "bootstrap/launchers.hpp"
#include "bootstrap/pmi_client.hpp"
#include "os/cpus.hpp"

namespace weft {
namespace {

void pause_for(int milliseconds) { ::poll(nullptr, 0, milliseconds); }

// Launchers drop what they have not yet read when they end a job.
void wait_until_output_is_read() {
  for (int waited = 0; waited < 500; ++waited) {
    pause_for(1);
    int out = 0, errors = 0;
    ::ioctl(STDOUT_FILENO, FIONREAD, &out);
    ::ioctl(STDERR_FILENO, FIONREAD, &errors);
    if (out <= 0 && errors <= 0) break;
  }
  pause_for(20);
}

class Guest final : public Bootstrap {
 public:
  explicit Guest(std::unique_ptr<ForeignLauncher> launcher) : launcher_(std::move(launcher)) {
    const ForeignLauncher::Seat seat = launcher_->seat();
    identity_ = {
        .self = {{}, seat.rank}, .size = seat.size, .app_number = seat.app_number, .host = host_name()};
    const auto placement = launcher_->placement();
    identity_.placement = placement ? *placement : compare_host_names();
    meet_node_mates();
  }

  const Identity& identity() const override { return identity_; }
  os::Descriptor node_memory() override { return std::move(memory_); }
  int status_file() const override { return memory_.get(); }
  bool is_supervised() const override { return false; }

  void publish(std::string_view key, std::string_view value) override {
    launcher_->publish(key, value);
    has_published_ = true;
  }
  void fence() override { launcher_->fence(); }
  std::optional<std::string> look_up(int rank, std::string_view key) override {
    return launcher_->look_up(rank, key);
  }
  std::string secret() override { return secret_; }
  void finalize() override { launcher_->finalize(has_published_); }

  // No launcher of ours is there to pick one message, so the first rank of a node to take a name speaks.
  void abort(int exit_status, std::string_view message) override {
    std::fflush(nullptr);
    const os::Descriptor floor = os::bind_local(abort_name_);
    if (floor && !message.empty())
      say(message);
    else
      pause_for(2000);
    abort_explained(exit_status);
  }
  void abort_explained(int exit_status) override {
    std::fflush(nullptr);
    wait_until_output_is_read();
    launcher_->abort(abort_status(exit_status));
    ::_exit(abort_status(exit_status));
  }

 private:
  int rank() const { return identity_.self.rank; }

  std::string require(int owner, std::string_view key) {
    auto value = launcher_->look_up(owner, key);
    if (!value)
      fail(ErrorClass::other,
           "the launcher has no '{}' from rank {}; does every rank of the job run on Weft?", key, owner);
    return std::move(*value);
  }

  Placement compare_host_names() {
    launcher_->publish("host", identity_.host);
    launcher_->fence();
    if (rank() == 0)
      launcher_->publish("placement", Placement::of_hosts(identity_.size, [&](int other) {
                                        return require(other, "host");
                                      }).text());
    launcher_->fence();
    const auto placement = Placement::parse(identity_.size, require(0, "placement"));
    if (!placement) fail(ErrorClass::other, "rank 0 did not say where the ranks run");
    return *placement;
  }

  // The first rank of each node keeps a door. Rank 0's id and secret become the job's.
  void meet_node_mates() {
    const int node = identity_.placement.node_of(rank());
    const int leader = identity_.placement.rank_at(node, 0);
    std::optional<Door> door;
    if (rank() == leader) {
      const std::string secret = random_secret();
      door.emplace(secret);
      launcher_->publish("door", fmt::format("name={} secret={} job={}", door->name(), secret,
                                             static_cast<int>(random_job_id())));
    }
    launcher_->fence();
    const pmi::Line first(require(0, "door"));
    identity_.self.job = static_cast<JobId>(first.number("job", INT_MIN, INT_MAX));
    secret_ = first.field("secret");

    const pmi::Line address = leader == 0 ? first : pmi::Line(require(leader, "door"));
    door_name_ = address.field("name");
    abort_name_ = door_name_ + "-abort";
    if (door)
      receive_mates(*door, identity_.placement.ranks_on(node) - 1);
    else
      visit(leader, address.field("secret"));
  }

  // The launcher may have bound each rank, so the node's cores are those of all together.
  void receive_mates(Door& door, int count) {
    os::CpuSet cpus = os::CpuSet::allowed();
    std::vector<os::Descriptor> mates;
    while (std::ssize(mates) < count) {
      if (auto visitor = door.admit(os::Wait::yes)) {
        cpus |= os::CpuSet::parse(visitor->knock.field("cpus"));
        mates.push_back(std::move(visitor->socket));
      }
    }
    identity_.node_cores = os::usable_cores(cpus);
    memory_ = create_node_memory();
    for (const os::Descriptor& mate : mates)
      if (!os::send_with_descriptor(mate.get(), fmt::format("cmd=welcome cores={}\n", identity_.node_cores),
                                    memory_.get()))
        fail_system("cannot share this node's memory with another rank");
  }

  void visit(int leader, std::string_view secret) {
    const os::Descriptor door = os::connect_local(door_name_);
    if (!door)
      fail(ErrorClass::other,
           "rank {} cannot reach rank {}, which the launcher put on the same node; ranks of one node must "
           "share "
           "a network namespace",
           rank(), leader);
    pmi::Client host(knock(door.get(), secret, "cpus=" + os::CpuSet::allowed().list()));
    identity_.node_cores = host.await("welcome").number("cores", 1, INT_MAX);
    memory_ = host.take_enclosed();
  }

  std::unique_ptr<ForeignLauncher> launcher_;
  Identity identity_;
  std::string secret_;
  std::string door_name_;
  std::string abort_name_;  // made early, because abort() may have interrupted malloc
  bool has_published_ = false;
  os::Descriptor memory_;
};

}  // namespace

std::unique_ptr<Bootstrap> join_as_guest(std::unique_ptr<ForeignLauncher> launcher) {
  return std::make_unique<Guest>(std::move(launcher));
}

}  // namespace weft
