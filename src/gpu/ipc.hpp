// Maps the device memory of the node's other ranks, so that one copy moves a message from GPU to GPU.
//
// The owner of an allocation exports it, and sends an Offer. The other rank imports it. Imports are cached by
// the allocation's id, which is never used again, so a cached mapping cannot be stale.
//
// A mapping keeps the memory allocated after its owner has freed it, and Weft does not see a free. So a
// mapping is cached only from the allocation's second use, and is closed when it has been idle for a while,
// or when its owner reports that it has freed something.
#pragma once

#include <map>

#include "gpu/context.hpp"

namespace weft::gpu {

struct Offer {
  IpcHandle handle{};
  std::uint64_t allocation = 0;  // its id; 0 if nothing is offered
  Size offset = 0;               // of the data in the allocation
  std::uint64_t frees = 0;       // how often the owner has found exported memory freed
};

class Exports : NonMovable {
 public:
  explicit Exports(Driver& driver) : driver_(driver) {}
  // For a contiguous buffer on a device.
  Offer offer(const Buffer& data);

 private:
  struct Export {
    Address start;
    std::optional<IpcHandle> handle;
  };

  Driver& driver_;
  std::map<std::uint64_t, Export> by_id_;
  std::uint64_t frees_ = 0;
};

class Imports : NonMovable {
  struct Import {
    Context* context = nullptr;
    Address start = 0;  // 0 unless it is mapped
    int users = 0;
    bool is_refused = false;
    os::Nanoseconds lifetime = 0;  // how long it stays mapped without users
    os::Nanoseconds expires_at = 0;
  };
  struct Release {
    void operator()(Import* import) const { imports->release(*import); }
    Imports* imports;
  };

 public:
  // Keeps an allocation mapped, from `start` on.
  using Mapping = std::unique_ptr<Import, Release>;

  explicit Imports(const os::Scheduler& clock) : clock_(clock) {}

  // Null if the driver refuses, or if it does not pay for the `bytes` that are to be copied.
  Mapping map(Context& context, ProcessId owner, const Offer& offer, Size bytes);
  bool has_mappings() const { return mappings_ > 0; }
  void close_expired();
  // Closes the mappings of a context that is closing or gone.
  void forget(const Context& context);

 private:
  struct Owner {
    std::uint64_t frees = 0;
    std::map<std::uint64_t, Import> by_id;
  };

  void release(Import& import);
  void unmap(Import& import);

  const os::Scheduler& clock_;
  std::map<ProcessId, Owner> owners_;
  std::map<int, const Context*> importer_on_;  // only one context of a device may open another's handles
  int mappings_ = 0;
};

}  // namespace weft::gpu
