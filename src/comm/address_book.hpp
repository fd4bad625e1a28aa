// The interface through which processes of different jobs exchange their network addresses.
#pragma once

#include <string>
#include <string_view>

#include "base/types.hpp"

namespace weft {

class AddressBook {
 public:
  // What another job needs in order to connect to this process, including this job's secret.
  virtual std::string endpoint_address() = 0;
  // Does nothing for a process of this job.
  virtual void add_process(ProcessId process, std::string_view endpoint_address) = 0;

 protected:
  ~AddressBook() = default;
};

}  // namespace weft
