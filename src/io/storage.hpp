// One rank's descriptor of a file, and all system calls on it. Interrupted calls are repeated and short
// transfers continued, with the process lock released. Errors carry MPI's class and the file's name.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/types.hpp"
#include "io/caching.hpp"
#include "os/descriptor.hpp"
#include "p2p/endpoint.hpp"

namespace weft::io {

class Storage : NonMovable {
 public:
  // What rank 0 tells the other ranks about the file that it has opened.
  struct RootFile {
    std::uint64_t host_hash, path_hash, inode;
    Size size, block_size;
    int descriptor;
    std::optional<unsigned> final_permissions;  // to be set when all ranks have opened the file
    bool is_on_nfs;
  };

  // `flags` is O_RDONLY, O_WRONLY or O_RDWR.
  Storage(Endpoint& endpoint, std::string_view name, int flags, bool is_job_on_one_node);

  static void remove(Endpoint& endpoint, std::string_view name);

  // Rank 0 opens first, and the other ranks second.
  RootFile open_on_root(int creation_flags, unsigned permissions);
  void open_after_root(const RootFile&);
  void set_permissions(unsigned permissions) const;
  // Reports write errors that the system had deferred.
  void close();

  const std::string& name() const { return name_; }
  // True if this rank named another path than rank 0, and may have got another file.
  bool may_be_another_file() const { return may_be_another_file_; }
  // False if the file has been renamed, replaced or deleted since it was opened.
  bool still_has_its_name();
  void remove_name() const { unlink(path_); }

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
  void flush_directory() const;
  void unlink(const std::string& path) const;

  Endpoint& endpoint_;
  const std::string name_;
  const std::string path_;  // absolute, since the program may change its directory
  const int flags_;
  const bool is_job_on_one_node_;
  os::Descriptor owned_;
  int descriptor_ = -1;  // that of `owned_`, or rank 0's in a simulation
  Caching caching_ = Caching::coherent;
  bool is_on_nfs_ = false;
  bool may_be_another_file_ = false;
  bool is_dirty_ = false;
  bool is_new_ = false;  // this rank has created the file, and not yet flushed its directory
};

}  // namespace weft::io
