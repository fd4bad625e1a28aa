// One rank's descriptor of a file, and all system calls on it. Interrupted calls are repeated and short
// transfers continued, with the process lock released. Errors carry MPI's class and the file's name.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "base/types.hpp"
#include "io/caching.hpp"
#include "os/descriptor.hpp"
#include "p2p/endpoint.hpp"

namespace weft::io {

class Storage : Pinned {
 public:
  // What rank 0 tells the other ranks about the file that it has opened.
  struct RootFile {
    std::uint64_t host_hash, path_hash, inode;
    Size size, block_size;
    int descriptor;
    bool is_on_nfs;
  };

  // `flags` is O_RDONLY, O_WRONLY or O_RDWR. `is_on_one_node` is true if the whole job runs on this node.
  Storage(Endpoint& endpoint, std::string_view name, int flags, bool is_on_one_node);

  static void remove(std::string_view name);

  // Rank 0 opens first, the other ranks second, and then rank 0 calls restrict_permissions.
  RootFile open_on_root(int creation_flags, unsigned permissions);
  void open_after_root(const RootFile&);
  void restrict_permissions();
  // Reports write errors that the system had deferred.
  void close();

  const std::string& name() const { return name_; }
  // True if this rank named another path than rank 0, and may have got another file.
  bool may_be_another_file() const { return may_be_another_file_; }
  // False if the file has been renamed, replaced or deleted since it was opened.
  bool still_has_its_name();
  void remove_name() const;

  // Asks the file server, if there is one.
  Size size() { return static_cast<Size>(status().stx_size); }
  // Reads fewer bytes only at the end of the file.
  Size read(Size offset, MutableBytes into);
  void write(Size offset, Bytes data);
  void resize(Size size);
  void preallocate(Size size);
  bool is_dirty() const { return is_dirty_; }
  // Makes this rank's changes durable. Does nothing if there are none.
  void flush();
  // With Caching::manual, writes back this rank's changes and drops its cache. Otherwise does nothing.
  void sync_cache();

 private:
  template <class SystemCall>
  auto retry(const SystemCall&) const;
  template <class SystemCall>
  Size transfer(const SystemCall&);
  void open(int creation_flags, unsigned permissions);
  struct statx examine();
  struct statx status() const;
  bool set_direct(bool is_direct) const;
  void fill_up_to(Size size);

  Endpoint& endpoint_;
  const std::string name_;
  const std::string path_;  // absolute, since the program may change its directory
  const int flags_;
  const bool is_on_one_node_;
  os::Descriptor owned_;
  int descriptor_ = -1;  // that of `owned_`, or rank 0's in a simulation
  Caching caching_ = Caching::coherent;
  unsigned extra_permissions_ = 0;  // bits that a new file has only until all ranks have opened it
  bool is_on_nfs_ = false;
  bool may_be_another_file_ = false;
  bool is_dirty_ = false;
};

}  // namespace weft::io
