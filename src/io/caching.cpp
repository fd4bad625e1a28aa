// Decides, by the type of the file system, how a rank deals with its node's cache of a file.
//
// The NFS client widens a write to the whole cached page, and so overwrites what another node wrote there. It
// also serves reads and sizes from its cache for up to a minute. With O_DIRECT it sends exactly the bytes
// given, at any alignment, and asks the server for each read. File locks would also work, but cost more round
// trips, and a mount may lack them. Each rank decides for itself, so a rank on the file server uses the file
// as a local one.
#include "io/storage.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "os/files.hpp"

namespace weft::io {
namespace {

// statfs cannot tell, because a 9p mount reports the type of the server's file system.
bool is_on_9p(const struct statx& file) {
  const std::string mounts = os::read_file("/proc/self/mountinfo").value_or("");
  const std::string device = fmt::format(" {}:{} ", file.stx_dev_major, file.stx_dev_minor);
  for (const std::string_view line : split(mounts, '\n'))
    if (line.find(device) != std::string_view::npos) return line.find(" - 9p ") != std::string_view::npos;
  return false;
}

}  // namespace

bool has_coherent_mappings(std::uint32_t type, const struct statx& file) {
  const bool is_listed =
      type == ext4 || type == xfs || type == btrfs || type == f2fs || type == tmpfs || type == overlay;
  return is_listed && (file.stx_dev_major != 0 || !is_on_9p(file));
}

Caching choose_caching(std::uint32_t type, const struct statx& file, bool is_job_on_one_node) {
  // Also on one node, since separate jobs may write neighbouring parts of one file.
  if (type == nfs) return Caching::direct;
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
