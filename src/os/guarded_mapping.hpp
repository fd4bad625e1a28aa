// Stores to a file through a shared mapping, without the risk of SIGBUS.
//
// The kernel raises that signal when it cannot make a page writable: the disk is full, a read has failed, or
// the file has been truncated. No check beforehand can rule this out, so a handler is installed for the
// length of the stores. Any other SIGBUS goes to the program's own action.
#pragma once

#include <bitset>

#include "base/function_ref.hpp"
#include "os/mapping.hpp"

namespace weft::os {

class GuardedMapping {
 public:
  // Calls `store` with the address of the file's byte `first`, for it to change `runs` runs up to offset
  // `end`. False if some of the changes may not have reached the file. Threads take turns in this call.
  bool try_store(int descriptor, Size first, Size end, Size runs, FunctionRef<void(std::byte*)> store);

 private:
  bool try_map(int descriptor, Size first, Size end);

  // Kept between calls, so that a page which is written again takes no fault.
  Mapping window_;
  Size origin_ = 0;             // the file offset of `window_`
  std::bitset<512> populated_;  // the equal parts of `window_` in which a populated range has ended
};

}  // namespace weft::os
