#pragma once

#include <string>
#include <string_view>

#include "base/types.hpp"

namespace weft {

// How processes of different jobs learn to reach each other.
class AddressBook {
 public:
  // All that a process of another job needs in order to reach this one. It holds the job's secret.
  virtual std::string endpoint_address() = 0;
  virtual void add_process(ProcessId process, std::string_view endpoint_address) = 0;

 protected:
  ~AddressBook() = default;
};

}  // namespace weft
