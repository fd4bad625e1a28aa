// One rank's descriptor of a file, and all system calls on it. Interrupted calls are repeated and short
// transfers continued, with the process lock released. Errors carry MPI's class and the file's name.
#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>
#include <string_view>

#include "io/lustre.hpp"
#include "os/descriptor.hpp"
#include "os/guarded_mapping.hpp"
#include "p2p/endpoint.hpp"

namespace weft::io {

// Written out, because <linux/magic.h> lacks the file systems outside the kernel's tree.
enum FileSystemType : std::uint32_t {
  beegfs = 0x19830326,
  btrfs = 0x9123683E,
  ceph = 0x00C36400,
  ext4 = 0xEF53,
  f2fs = 0xF2F52010,
  gpfs = 0x47504653,
  lustre = 0x0BD00BD0,
  nfs = 0x6969,
  overlay = 0x794C7630,
  panfs = 0xAAD7AAEA,
  tmpfs = 0x01021994,
  weka = 0x18031977,
  xfs = 0x58465342,
  zfs = 0x2FC12FC1,
};

// How a rank deals with its node's cache of a file; caching.cpp has the reasons.
enum class Caching : std::uint8_t {
  coherent,  // the file system keeps the nodes' caches in step
  direct,    // O_DIRECT bypasses the cache
  manual,    // the rank writes back and drops its cache wherever MPI makes other ranks' writes visible
};

// `type` is from statfs. A rank that is refused O_DIRECT falls back on manual caching.
Caching choose_caching(std::uint32_t type, const struct statx& file, bool is_job_on_one_node);
// True for the local file systems whose shared mappings are the very pages that read and write use.
bool has_coherent_mappings(std::uint32_t type, const struct statx& file);

// Copying a gap of this size costs about as much as another system call.
inline constexpr Size widest_gap = 16 * KiB;

// True if this many runs, with `bytes` in all, are better accessed at once than with a system call each.
// `span` includes their gaps. A page fault costs as much as a system call, so a run must not be longer than a
// page.
inline bool are_dense(Size runs, Size bytes, Size span) {
  return runs >= 16 && bytes / runs <= 4 * KiB && span / runs <= widest_gap;
}

class Storage : NonMovable {
 public:
  // What rank 0 tells the other ranks about the file that it has opened.
  struct RootFile {
    std::uint64_t host_hash, path_hash, inode;
    Size size, block_size;
    Striping striping;
    int descriptor;
    std::optional<unsigned> final_permissions;  // to be set when all ranks have opened the file
    bool is_on_nfs;
  };

  // `flags` is O_RDONLY, O_WRONLY or O_RDWR.
  Storage(Endpoint& endpoint, std::string_view name, int flags, bool is_job_on_one_node);

  static void remove(Endpoint& endpoint, std::string_view name);

  // Rank 0 opens first, and the other ranks second.
  RootFile open_on_root(int creation_flags, unsigned permissions, Striping wanted);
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
  // Comes before the writes through a mapping that reach up to offset `end`, and writes their `last` byte.
  // False if the file is not to be mapped.
  bool prepare_mapping(Size end, std::byte last);
  // Writes runs between the offsets `first` and `end` through the mapping, which leaves their gaps untouched.
  // `store` gets the address of offset `first`, and runs without the process lock. If this returns false, the
  // caller must `write` the runs, which also finds the cause.
  bool try_write_mapped(Size first, Size end, Size runs, std::byte last, FunctionRef<void(std::byte*)> store);
  // Where this rank should start among `count` pieces, so that a node's ranks do not wait for the same pages.
  Size first_of(Size count) const {
    return count * endpoint_.identity.local_index() / endpoint_.identity.node_size();
  }
  void allow_mapping(bool is_allowed) { is_mapping_allowed_ = is_allowed; }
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
  bool is_to_be_on_lustre() const;
  void set_striping(Striping wanted);
  int find_mappable_descriptor();
  struct statx examine();
  struct statx status() const;
  bool set_direct(bool is_direct) const;
  void fill_up_to(Size size);
  void unlink(const std::string& path) const;

  Endpoint& endpoint_;
  const std::string name_;
  const std::string path_;  // absolute, since the program may change its directory
  const int flags_;
  const bool is_job_on_one_node_;
  os::Descriptor owned_;
  int descriptor_ = -1;  // that of `owned_`, or rank 0's in a simulation
  Caching caching_ = Caching::coherent;
  std::uint32_t file_system_ = 0;  // the type from statfs; 0 if unknown
  bool is_mapping_allowed_ = true;
  std::optional<int> mappable_descriptor_;  // found at first use; -1 if there is none
  os::Descriptor reopened_;                 // for mapping a write-only file
  os::GuardedMapping mapping_;
  bool may_be_another_file_ = false;
  bool is_dirty_ = false;
  bool is_new_ = false;  // this rank has created the file, and not yet flushed its directory
};

}  // namespace weft::io
