// The memory that this rank has in a window: one region, or any number in a dynamic window.
//
// A region is exposed to a transport when a peer first asks for its key, and withdrawn when it is detached.
// An origin uses the key of a dynamic window for one access only, so a key cannot be stale.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "rma/runs.hpp"

namespace weft::rma {

class Regions : NonMovable {
 public:
  void attach(std::uint64_t address, Size size, Device* device);
  void detach(std::uint64_t address);
  void detach_all();

  // True if all of the range is attached. It may span adjacent regions.
  bool covers(std::uint64_t address, Size length) const {
    const std::uint64_t offset = address - recent_.address;
    return (offset < recent_.size && static_cast<std::uint64_t>(length) <= recent_.size - offset) ||
           search(address, length);
  }
  // The first block that is not covered.
  std::optional<Run> first_outside(Runs runs) const;

  bool may_be_on_device() const { return may_be_on_device_; }
  // Null for host memory.
  Device* device_at(std::uint64_t address) const {
    return may_be_on_device_ ? find_device(address) : nullptr;
  }

  // Nothing unless the range lies in one region and the transport can expose that.
  std::optional<RemoteKey> key_for(std::uint64_t address, Size length, Transport& transport);

 private:
  struct Exposure {
    Transport* transport;
    RemoteKey key;
  };
  struct Region {
    std::uint64_t address;
    Device* device;
    std::vector<Exposure> exposures = {};
  };
  struct Range {
    std::uint64_t address = 0;
    std::uint64_t size = 0;
  };

  bool search(std::uint64_t address, Size length) const;
  Device* find_device(std::uint64_t address) const;
  static void withdraw(const Region& region);

  std::map<std::uint64_t, Region> by_end_;
  std::multiset<std::uint64_t> empty_;  // empty regions, kept only so that they can be detached
  mutable Range recent_;
  bool may_be_on_device_ = false;
};

}  // namespace weft::rma
