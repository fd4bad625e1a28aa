#include "bootstrap/launchers.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#include <climits>
#include <cstdlib>

#include "base/text.hpp"
#include "bootstrap/pmi_wire.hpp"
#include "os/random.hpp"

namespace weft {

std::string_view environment_text(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

int environment_number(const char* name) {
  const auto value = parse_integer(environment_text(name));
  if (!value || *value < 0 || *value > INT_MAX)
    fail(ErrorClass::other, "the launcher's variable {} is '{}', not a number", name, environment_text(name));
  return static_cast<int>(*value);
}

std::string host_name() {
  utsname system{};
  ::uname(&system);
  return system.nodename;
}

JobId random_job_id() { return os::random_value<JobId>(); }

std::string random_secret() { return pmi::to_hex(os::random_bytes(16)); }

os::Descriptor create_node_memory() {
  os::Descriptor memory(::memfd_create("weft", MFD_CLOEXEC));
  if (!memory) fail_system("cannot create this node's shared memory");
  ::fcntl(memory.get(), F_SETOWN, ::getpid());  // tells a rank its agent, also behind a wrapper script
  return memory;
}

}  // namespace weft
