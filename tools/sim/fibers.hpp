// One fiber for each rank, with all stacks in one mapping. No fiber ever returns or is unwound.
#pragma once

#include <boost/context/fiber.hpp>
#include <vector>

#include "base/types.hpp"

namespace weft::sim {

class Fibers : NonMovable {
 public:
  Fibers(int count, Size stack_size, void (*body)());

  // Runs a fiber until it calls suspend().
  void resume(int index);
  void suspend() { scheduler_ = std::move(scheduler_).resume(); }

  bool is_guard(const void* address) const;

 private:
  boost::context::fiber create(int index);

  void (*body_)();
  Size slot_size_;
  std::byte* stacks_;
  std::vector<boost::context::fiber> fibers_;
  boost::context::fiber scheduler_;
};

}  // namespace weft::sim
