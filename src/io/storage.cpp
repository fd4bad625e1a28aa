#include "io/storage.hpp"

#include <sys/statfs.h>

#include <cerrno>
#include <climits>

namespace weft::io {
namespace {

ErrorClass class_of_errno(int number) {
  switch (number) {
    case ENOENT: return ErrorClass::no_such_file;
    case EEXIST: return ErrorClass::file_exists;
    case EACCES:
    case EPERM: return ErrorClass::access;
    case EROFS: return ErrorClass::read_only;
    case ENOSPC: return ErrorClass::no_space;
    case EDQUOT: return ErrorClass::quota;
    case EBUSY:
    case ETXTBSY: return ErrorClass::file_in_use;
    case EISDIR:
    case ENOTDIR:
    case ELOOP:
    case ENAMETOOLONG: return ErrorClass::bad_file;
    case ENOMEM: return ErrorClass::no_mem;
    default: return ErrorClass::io;
  }
}

[[noreturn]] void fail_on_file(int number, std::string_view action, const std::string& name) {
  fail(class_of_errno(number), "cannot {} '{}': {}", action, name, errno_text(number));
}

// Programs written for ROMIO may put the kind of file system first.
std::string without_prefix(std::string_view name) {
  for (const std::string_view prefix : {"ufs:", "nfs:", "lustre:", "gpfs:", "xfs:", "panfs:"})
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  return std::string(name);
}

std::string absolute_path(const std::string& path) {
  char directory[PATH_MAX];
  if (path.empty() || path.starts_with('/') || !::getcwd(directory, sizeof directory)) return path;
  return fmt::format("{}/{}", directory, path);
}

std::string directory_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1) + "."; }

std::uint64_t hash_of(const std::string& text) { return std::hash<std::string>{}(text); }

// Returns the call's result, or minus its errno.
template <class SystemCall>
auto retry_if_interrupted(const SystemCall& call) {
  const auto result = static_cast<decltype(call())>(TEMP_FAILURE_RETRY(call()));
  return result >= 0 ? result : -errno;
}

// Unlike stat, AT_STATX_FORCE_SYNC makes a network file system ask its server.
int fresh_status(int directory, const char* path, struct statx& status) {
  return ::statx(directory, path, AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &status);
}

// NFS remembers which file a name means, or that it means none, until it sees that the directory has changed.
// The directory itself may be new to this node, in which case its parent is refreshed.
void refresh_directory_of(std::string path) {
  struct statx status {};
  for (std::size_t slash = path.rfind('/'); slash != std::string::npos; slash = path.rfind('/')) {
    path.resize(slash + 1);
    if (retry_if_interrupted([&] { return fresh_status(AT_FDCWD, path.c_str(), status); }) == 0) return;
    path.pop_back();
  }
}

}  // namespace

template <class SystemCall>
auto Storage::retry(const SystemCall& call) const {
  const Progress::Unlocked unlocked(endpoint_.progress);
  return retry_if_interrupted(call);
}

Storage::Storage(Endpoint& endpoint, std::string_view name, int flags, bool is_job_on_one_node)
    : endpoint_(endpoint),
      name_(name),
      path_(absolute_path(without_prefix(name))),
      flags_(flags),
      is_job_on_one_node_(is_job_on_one_node) {}

void Storage::remove(Endpoint& endpoint, std::string_view name) {
  Storage(endpoint, name, O_RDONLY, true).unlink(without_prefix(name));
}

void Storage::unlink(const std::string& path) const {
  const int result = retry([&] {
    refresh_directory_of(path_);
    return ::unlink(path.c_str());
  });
  if (result < 0) fail_on_file(-result, "delete", name_);
}

Storage::RootFile Storage::open_on_root(int creation_flags, unsigned permissions, Striping wanted) {
  const bool sets_striping =
      creation_flags != 0 && (wanted.size != 0 || wanted.count != 0) && is_to_be_on_lustre();
  open(creation_flags | (sets_striping ? delay_layout : 0), permissions);
  const struct statx found = examine();
  is_dirty_ = is_new_;
  // The other ranks could not open a new file whose permissions, from a hint or the umask, deny its owner.
  constexpr unsigned for_owner = S_IRUSR | S_IWUSR;
  const unsigned created_with = found.stx_mode & ALLPERMS;
  const bool denies_owner = is_new_ && (created_with & for_owner) != for_owner;
  if (denies_owner) set_permissions(created_with | for_owner);
  if (sets_striping) set_striping(wanted);
  Striping striping;
  if (file_system_ == FileSystemType::lustre)
    retry([&] { return get_lustre_striping(descriptor_, striping); });
  return {.host_hash = hash_of(endpoint_.identity.host),
          .path_hash = hash_of(path_),
          .inode = found.stx_ino,
          .size = static_cast<Size>(found.stx_size),
          .block_size = found.stx_blksize,
          .striping = striping,
          .descriptor = descriptor_,
          .final_permissions = denies_owner ? std::optional(created_with) : std::nullopt,
          .is_on_nfs = file_system_ == FileSystemType::nfs};
}

// True if the file does not exist yet, and its directory is on Lustre.
bool Storage::is_to_be_on_lustre() const {
  const std::string path = without_prefix(name_);
  struct statfs file_system {};
  return retry([&] { return ::access(path.c_str(), F_OK); }) == -ENOENT &&
         retry([&] { return ::statfs(directory_of(path).c_str(), &file_system); }) == 0 &&
         static_cast<std::uint32_t>(file_system.f_type) == FileSystemType::lustre;
}

// If Lustre refuses, an ordinary open gives the file its default layout. The first descriptor is closed
// before, or the client would reuse its handle and not ask the server.
void Storage::set_striping(Striping wanted) {
  if (retry([&] { return set_lustre_striping(descriptor_, wanted); }) == 0) return;
  close();
  open(0, 0);
  examine();
}

void Storage::open_after_root(const RootFile& root) {
  const bool has_same_path = root.path_hash == hash_of(path_);
  // Simulated ranks are one process, which could not have a descriptor for each.
  if (endpoint_.scheduler.is_simulated() && has_same_path)
    descriptor_ = root.descriptor;
  else
    open(0, 0);
  const std::uint64_t inode = examine().stx_ino;
  // Other file systems number a file differently on each host, and read-only NFS mounts may be replicas.
  const bool has_comparable_inode =
      root.host_hash == hash_of(endpoint_.identity.host) ||
      (root.is_on_nfs && file_system_ == FileSystemType::nfs && flags_ != O_RDONLY);
  if (has_same_path && has_comparable_inode && inode != root.inode)
    fail(ErrorClass::bad_file,
         "'{}' is not the file that rank 0 opened under that name; it may have been replaced during the call",
         name_);
  may_be_another_file_ = !has_same_path && !(has_comparable_inode && inode == root.inode);
}

// Uses the name as given and not `path_`, because the directories above the current one may deny access.
void Storage::open(int creation_flags, unsigned permissions) {
  const std::string path = without_prefix(name_);
  const int result = retry([&] {
    refresh_directory_of(path_);
    is_new_ = is_new_ || (creation_flags != 0 && ::access(path.c_str(), F_OK) != 0);
    return ::open(path.c_str(), flags_ | creation_flags | O_CLOEXEC, permissions);
  });
  if (result < 0) fail_on_file(-result, "open", name_);
  owned_ = os::Descriptor(descriptor_ = result);
}

// Sets `caching_`, and returns the file's status.
struct statx Storage::examine() {
  const struct statx found = status();
  if (!S_ISREG(found.stx_mode)) return found;
  // If this fails the type stays 0, which counts as unknown.
  struct statfs file_system {};
  retry([&] { return ::fstatfs(descriptor_, &file_system); });
  file_system_ = static_cast<std::uint32_t>(file_system.f_type);
  caching_ = choose_caching(file_system_, found, is_job_on_one_node_);
  if (caching_ == Caching::direct && !set_direct(true)) caching_ = Caching::manual;
  sync_cache();
  return found;
}

bool Storage::set_direct(bool is_direct) const {
  return retry([&] { return ::fcntl(descriptor_, F_SETFL, is_direct ? O_DIRECT : 0); }) == 0;
}

// A failure is no error, since some file systems have no permissions.
void Storage::set_permissions(unsigned permissions) const {
  retry([&] { return ::fchmod(descriptor_, permissions); });
}

// Linux frees the descriptor even when close is interrupted, so the repeated call does nothing.
void Storage::close() {
  descriptor_ = -1;
  mapping_ = {};
  reopened_ = {};
  if (const int result = retry([&] { return owned_ ? ::close(owned_.release()) : 0; }); result < 0)
    fail_on_file(-result, "close", name_);
}

struct statx Storage::status() const {
  struct statx found {};
  if (const int result = retry([&] { return fresh_status(descriptor_, "", found); }); result < 0)
    fail_on_file(-result, "examine", name_);
  return found;
}

bool Storage::still_has_its_name() {
  struct statx named = {}, opened = {};
  const int result = retry([&] {
    refresh_directory_of(path_);
    return fresh_status(AT_FDCWD, path_.c_str(), named) < 0 ? -1 : fresh_status(descriptor_, "", opened);
  });
  if (result == -ENOENT || result == -ENOTDIR || result == -ESTALE) return false;
  if (result < 0) fail_on_file(-result, "examine", name_);
  return named.stx_ino == opened.stx_ino;
}

// Falls back on manual caching where a file system accepts O_DIRECT but refuses unaligned accesses.
template <class SystemCall>
Size Storage::transfer(const SystemCall& call) {
  assert(descriptor_ >= 0);
  const bool was_direct = caching_ == Caching::direct;
  const Size result = retry(call);
  if (result != -EINVAL || !was_direct || !set_direct(false)) return result;
  caching_ = Caching::manual;
  sync_cache();
  return retry(call);
}

Size Storage::read(Size offset, MutableBytes into) {
  Size done = 0;
  while (done < std::ssize(into)) {
    const Size got =
        transfer([&] { return ::pread(descriptor_, &into[done], into.size() - done, offset + done); });
    if (got < 0)
      fail_on_file(int(-got), fmt::format("read {} bytes at offset {} of", into.size() - done, offset + done),
                   name_);
    if (got == 0) break;
    done += got;
  }
  return done;
}

void Storage::write(Size offset, Bytes data) {
  while (!data.empty()) {
    const Size put = transfer([&] { return ::pwrite(descriptor_, data.data(), data.size(), offset); });
    if (put <= 0)
      fail_on_file(put < 0 ? int(-put) : ENOSPC,
                   fmt::format("write {} bytes at offset {} of", data.size(), offset), name_);
    is_dirty_ = true;
    data = data.subspan(put);
    offset += put;
  }
}

// A mapping needs a descriptor that is open for reading too. It stays open as long as the first, because
// closing it would release the program's POSIX locks on the file.
int Storage::find_mappable_descriptor() {
  if (caching_ != Caching::coherent || endpoint_.scheduler.is_simulated() ||
      !has_coherent_mappings(file_system_, status()))
    return -1;
  if (flags_ == O_RDWR) return descriptor_;
  const std::string link = fmt::format("/proc/self/fd/{}", descriptor_);
  if (!reopened_) reopened_ = os::Descriptor(::open(link.c_str(), O_RDWR | O_CLOEXEC));
  return reopened_.get();
}

// The write extends the file if need be. Unlike ftruncate it cannot shrink a file that another process has
// just extended, and it is held to `ulimit -f`.
bool Storage::prepare_mapping(Size end, std::byte last) {
  if (!is_mapping_allowed_) return false;
  if (!mappable_descriptor_) mappable_descriptor_ = find_mappable_descriptor();
  if (*mappable_descriptor_ >= 0) write(end - 1, bytes_at(&last, 1));
  return *mappable_descriptor_ >= 0;
}

// The write sets the modification time, which a store to a page that is dirty already does not.
bool Storage::try_write_mapped(Size first, Size end, Size runs, std::byte last,
                               FunctionRef<void(std::byte*)> store) {
  if (const Progress::Unlocked unlocked(endpoint_.progress);
      !mapping_.try_store(mappable_descriptor_.value(), first, end, runs, store))
    return false;
  write(end - 1, bytes_at(&last, 1));
  return true;
}

void Storage::resize(Size size) {
  // The NFS client skips a truncation to the size that it has cached, so refresh that first.
  status();
  if (const int result = retry([&] { return ::ftruncate(descriptor_, size); }); result < 0)
    fail_on_file(-result, fmt::format("set a size of {} bytes for", size), name_);
  is_dirty_ = true;
}

// Where there is no fallocate, posix_fallocate would write one byte to each block, at a round trip each.
void Storage::preallocate(Size size) {
  if (size == 0) return;
  const int result = retry([&] { return ::fallocate(descriptor_, 0, 0, size); });
  if (result == -EOPNOTSUPP) return fill_up_to(size);
  if (result < 0) fail_on_file(-result, fmt::format("reserve {} bytes for", size), name_);
  is_dirty_ = true;
}

// Appends zeros. To fill its holes, a sparse file that is open for reading is also rewritten.
void Storage::fill_up_to(Size size) {
  const struct statx found = status();
  const auto old_size = static_cast<Size>(found.stx_size);
  const bool rewrites = flags_ == O_RDWR && found.stx_blocks * S_BLKSIZE < found.stx_size;
  std::vector<std::byte> buffer(std::min(size, 4 * MiB));
  for (Size offset = rewrites ? 0 : old_size; offset < size; offset += std::ssize(buffer)) {
    const MutableBytes piece = mutable_bytes_at(buffer.data(), std::min(size - offset, std::ssize(buffer)));
    std::fill(piece.begin() + (offset < old_size ? read(offset, piece) : 0), piece.end(), std::byte{0});
    write(offset, piece);
  }
}

void Storage::flush() {
  if (!std::exchange(is_dirty_, false)) return;
  // EINVAL comes from special files, which have nothing to flush.
  if (const int result = retry([&] { return ::fdatasync(descriptor_); }); result < 0 && result != -EINVAL)
    fail_on_file(-result, "flush", name_);
  if (!std::exchange(is_new_, false)) return;
  // Makes a new file's name durable. Only EIO counts: the directory may be unreadable or renamed, and some
  // file systems refuse to flush one.
  const std::string path = directory_of(path_);
  const int result = retry([&] {
    const os::Descriptor directory(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    return directory ? ::fsync(directory.get()) : -1;
  });
  if (result == -EIO) fail_on_file(EIO, "flush the directory of", name_);
}

void Storage::sync_cache() {
  if (caching_ != Caching::manual) return;
  flush();
  retry([&] { return (errno = ::posix_fadvise(descriptor_, 0, 0, POSIX_FADV_DONTNEED)) ? -1 : 0; });
}

}  // namespace weft::io
