// Decides, by the type of the file system, how a rank deals with its node's cache of a file.
//
// The NFS client widens a write to the whole cached page, and so overwrites what another node wrote there. It
// also serves reads and sizes from its cache for up to a minute. With O_DIRECT it sends exactly the bytes
// given, at any alignment, and asks the server for each read. File locks would also work, but cost more round
// trips, and a mount may lack them. Each rank decides for itself, so a rank on the file server uses the file
// as a local one.
#pragma once

#include <sys/stat.h>

#include <cstdint>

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

enum class Caching : std::uint8_t {
  coherent,  // the file system keeps the nodes' caches in step
  direct,    // O_DIRECT bypasses the cache
  manual,    // the rank writes back and drops its cache wherever MPI makes other ranks' writes visible
};

// `type` is from statfs. A rank that is refused O_DIRECT falls back on manual caching.
Caching choose_caching(std::uint32_t type, const struct statx& file, bool is_job_on_one_node);
// True for the local file systems whose shared mappings are the very pages that read and write use.
bool has_coherent_mappings(std::uint32_t type, const struct statx& file);

}  // namespace weft::io
