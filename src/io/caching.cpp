#include "io/caching.hpp"

#include <string>

#include "base/error.hpp"
#include "base/text.hpp"
#include "os/files.hpp"

namespace weft::io {
namespace {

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

// statfs cannot tell, because a 9p mount reports the type of the server's file system.
bool is_on_9p(const struct statx& file) {
  const std::string mounts = os::read_file("/proc/self/mountinfo").value_or("");
  const std::string device = fmt::format(" {}:{} ", file.stx_dev_major, file.stx_dev_minor);
  for (const std::string_view line : split(mounts, '\n'))
    if (line.find(device) != std::string_view::npos) return line.find(" - 9p ") != std::string_view::npos;
  return false;
}

}  // namespace

bool is_nfs(std::uint32_t type) { return type == nfs; }
bool is_lustre(std::uint32_t type) { return type == lustre; }

bool has_coherent_mappings(std::uint32_t type, const struct statx& file) {
  const bool is_listed =
      type == ext4 || type == xfs || type == btrfs || type == f2fs || type == tmpfs || type == overlay;
  return is_listed && (file.stx_dev_major != 0 || !is_on_9p(file));
}

Caching choose_caching(std::uint32_t type, const struct statx& file, bool is_job_on_one_node) {
  // Also on one node, since separate jobs may write neighbouring parts of one file.
  if (is_nfs(type)) return Caching::direct;
  const bool has_block_device = file.stx_dev_major != 0;
  if (has_block_device || is_job_on_one_node) return Caching::coherent;
  switch (type) {
    case ceph:
    case gpfs:
    case lustre:
    case panfs:
    case weka: return Caching::coherent;
    case btrfs:
    case overlay:
    case tmpfs:
    case zfs: return is_on_9p(file) ? Caching::direct : Caching::coherent;
    // BeeGFS writes back exactly the bytes given, and its O_DIRECT needs aligned accesses.
    case beegfs: return Caching::manual;
    // SMB, FUSE, 9p and unknown types.
    default: return Caching::direct;
  }
}

}  // namespace weft::io
