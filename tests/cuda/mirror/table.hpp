// What the layer keeps for each handle of one kind.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace mirror {

template <class Handle, class Entry>
class Table {
 public:
  using Pointer = std::shared_ptr<Entry>;

  void set(Handle handle, const Pointer& entry) {
    const std::lock_guard lock(mutex_);
    entries_[handle] = entry;
  }

  Pointer find(Handle handle) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(handle);
    return found == entries_.end() ? nullptr : found->second;
  }

  std::vector<Pointer> all() {
    const std::lock_guard lock(mutex_);
    std::vector<Pointer> found;
    found.reserve(entries_.size());
    for (const auto& [handle, entry] : entries_) found.push_back(entry);
    return found;
  }

  // Once the library has freed a handle, another thread may have got it, and set an entry of its own.
  void erase(Handle handle, const Pointer& entry) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(handle);
    if (found != entries_.end() && found->second == entry) entries_.erase(found);
  }

 private:
  std::mutex mutex_;
  std::map<Handle, Pointer> entries_;
};

}  // namespace mirror
