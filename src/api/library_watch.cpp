#include "api/library_watch.hpp"

#include <dlfcn.h>

#include "os/files.hpp"

namespace weft::api {
namespace {

link_map some_library;

unsigned long long count_loads() {
  unsigned long long loads = 0;
  const auto read_first = [](dl_phdr_info* library, std::size_t, void* count) {
    *static_cast<unsigned long long*>(count) = library->dlpi_adds;
    return 1;
  };
  ::dl_iterate_phdr(read_first, &loads);
  return loads;
}

}  // namespace

link_map* const LibraryWatch::raised_flag = &some_library;

// The marker is loaded before the list is read, so every library is either in the result or behind the
// marker.
std::vector<std::string> LibraryWatch::look() {
  if (count_loads() == loads_seen_) return {};
  if (!is_held_) {
    next_ = &raised_flag;
    if (marker_) ::dlclose(marker_);
    marker_ = ::dlopen(os::installed_library("libweft_link_marker.so").c_str(), RTLD_LAZY);
    if (link_map* entry = nullptr; marker_ && ::dlinfo(marker_, RTLD_DI_LINKMAP, &entry) == 0)
      next_ = &entry->l_next;
  }
  loads_seen_ = count_loads();
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* library, std::size_t, void* all) {
    static_cast<std::vector<std::string>*>(all)->emplace_back(library->dlpi_name);
    return 0;
  };
  ::dl_iterate_phdr(add, &paths);
  return paths;
}

void LibraryWatch::hold(bool raised) {
  is_held_ = true;
  next_ = raised ? &raised_flag : &lowered_flag;
}

}  // namespace weft::api
