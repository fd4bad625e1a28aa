#include "launcher/stack_service.hpp"

#include <sys/socket.h>

#include "base/error.hpp"
#include "launcher/children.hpp"
#include "os/local_socket.hpp"
#include "watch/status/call_sites.hpp"

namespace weft::launcher {

std::string weft_tool_of(const Plan& plan) {
  return plan.launcher.substr(0, plan.launcher.rfind('/')) + "/weft";
}

StackService::StackService(const Plan& plan)
    : tool_(weft_tool_of(plan)),
      socket_(os::bind_local(stack_service_name(static_cast<JobId>(plan.job), ::getpid()))) {}

void StackService::watch(Poller& poller) {
  poller.on_readable(socket_.get(), [this] { serve(); });
}

std::string StackService::read_rank_states() const {
  constexpr int seconds = 3;  // the job's end waits for this, and it reads no debug information
  return watch::run_tool({tool_.c_str(), "node-state"}, {}, -1, seconds);
}

// Any user can send to the socket, but the enclosed one shows who has made it.
void StackService::serve() const {
  const auto request = os::receive_with_descriptor(socket_.get(), os::Blocking::no);
  ucred maker{};
  socklen_t size = sizeof maker;
  if (!request || ::getsockopt(request->enclosed.get(), SOL_SOCKET, SO_PEERCRED, &maker, &size) != 0 ||
      maker.uid != ::geteuid())
    return;
  const char* const arguments[] = {tool_.c_str(), "node-state", nullptr};
  const char* const no_variables[] = {nullptr};
  try {
    const os::Descriptor null = open_null_device();
    spawn({Role::child,
           arguments[0],
           arguments,
           no_variables,
           {null.get(), request->enclosed.get(), null.get()}});
  } catch (const Error&) {
    // The requester sees its socket close, and the job goes on.
  }
}

}  // namespace weft::launcher
