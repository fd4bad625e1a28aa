// Opening, closing and the other calls that move no data.
#include "io/file.hpp"

#include "base/checked.hpp"

namespace weft::io {
namespace {

int access_flags(const OpenMode& mode) { return !mode.writes ? O_RDONLY : mode.reads ? O_RDWR : O_WRONLY; }

Size mode_bits(const OpenMode& mode) {
  Size bits = 0;
  for (const bool flag : {mode.reads, mode.writes, mode.creates, mode.is_exclusive, mode.deletes_on_close,
                          mode.appends, mode.is_sequential})
    bits = 2 * bits + flag;
  return bits;
}

}  // namespace

// Plain data, which rank 0 sends to the other ranks.
struct File::OpenResult {
  bool has_succeeded;
  Hints hints;
  Storage::RootFile root;
  SharedBlock pointer_block;
};

// Every rank opens the file here, so that it stays the same file whatever happens to its name.
File::File(Communicator& members, std::string_view name, const OpenMode& mode, const HintList& hints,
           DeferredError deferred)
    : mode_(mode),
      context_(make_ref<FileContext>(members, name, access_flags(mode))),
      server_(context_->make_server_team()),
      view_(make_ref<FileView>(0, Datatype::byte(), Datatype::byte(), nullptr, mode.writes)) {
  // A bad argument on any rank must fail the call before the file is created.
  agree(*context_->team, deferred, {"amode", mode_bits(mode)});
  OpenResult opened{};
  if (is_root()) deferred.attempt([&] { opened = open_on_root(hints); });
  coll::run(*context_->team, coll::Broadcast{Buffer::of(opened), 0});
  if (!is_root() && opened.has_succeeded) {
    server_.find_pointer_in(opened.pointer_block);
    deferred.attempt([&] { context_->storage.open_after_root(opened.root); });
  }
  if (opened.root.final_permissions) {
    coll::barrier(*context_->team);
    if (is_root()) context_->storage.set_permissions(*opened.root.final_permissions);
  }
  agree(*context_->team, deferred);
  context_->set_hints(opened.hints);
  if (mode_.appends) position_ = opened.root.size;
}

File::OpenResult File::open_on_root(const HintList& list) {
  Hints hints;
  hints.update(list);
  const SharedBlock pointer_block = server_.publish_pointer(context_->team->is_on_one_node());
  const int flags = mode_.creates ? O_CREAT | (mode_.is_exclusive ? O_EXCL : 0) : 0;
  const Storage::RootFile root = context_->storage.open_on_root(
      flags, static_cast<unsigned>(hints.permissions), {hints.block_size, hints.wanted_stripe_count});
  hints.striping = root.striping;
  if (hints.block_size == 0) hints.block_size = std::clamp<Size>(root.block_size, 1, GiB);
  if (hints.buffer_size == 0) hints.buffer_size = context_->endpoint.settings.io_buffer_size;
  server_.pointer() = mode_.appends ? root.size : 0;
  return {true, hints, root, pointer_block};
}

// All ranks flush before any closes. If the file was deleted while open, NFS removes it as soon as the
// deleting node closes it, and a later flush on another node would fail.
void File::close() {
  await_background();
  Storage& storage = context_->storage;
  DeferredError deferred;
  bool is_to_be_deleted = false;
  if (mode_.deletes_on_close) {
    // A file that any rank has renamed is kept, and so is another file that has taken the name.
    coll::barrier(*context_->team);
    if (is_root() || storage.is_dirty())
      deferred.attempt([&] { is_to_be_deleted = storage.still_has_its_name(); });
  }
  if (!is_to_be_deleted) deferred.attempt([&] { storage.flush(); });
  coll::barrier(*context_->team);
  deferred.attempt([&] { storage.close(); });
  if (mode_.deletes_on_close) {
    // NFS only renames a deleted file to .nfsXXXX while a rank of the deleting node has it open.
    coll::barrier(*context_->team);
    if (is_root() && is_to_be_deleted) deferred.attempt([&] { storage.remove_name(); });
  }
  agree(*context_->team, deferred);
}

void File::require_random_access() const {
  if (mode_.is_sequential)
    fail(ErrorClass::unsupported_operation,
         "'{}' was opened with MPI_MODE_SEQUENTIAL, and allows only the shared file pointer", name());
}

void File::require_allowed(Direction direction) const {
  if (direction == Direction::write && !mode_.writes)
    fail(ErrorClass::read_only, "'{}' was opened with MPI_MODE_RDONLY, and cannot be changed", name());
  if (direction == Direction::read && !mode_.reads)
    fail(ErrorClass::access, "'{}' was opened with MPI_MODE_WRONLY, and cannot be read", name());
}

// Writes back and drops the caches of all ranks, where the file system does not.
void File::sync_caches(DeferredError deferred, CommonArgument common) {
  await_background();
  deferred.attempt([&] { context_->storage.sync_cache(); });
  agree(*context_->team, deferred, common);
}

void File::change_size(Size bytes, void (Storage::*change)(Size)) {
  require_allowed(Direction::write);
  sync_caches({}, {"size", bytes});
  if (bytes < 0) fail(ErrorClass::arg, "size is {}; it cannot be negative", bytes);
  DeferredError deferred;
  if (is_root()) deferred.attempt([&] { (context_->storage.*change)(bytes); });
  sync_caches(deferred, {});
  context_->storage.sync_cache();
}

void File::resize(Size bytes) {
  require_random_access();
  change_size(bytes, &Storage::resize);
}

// In atomic mode the size must not show part of another rank's write.
Size File::size() {
  await_background();
  if (!is_atomic_) return context_->storage.size();
  const SharedPointerServer::Lock lock(server_, 0, INT64_MAX, false);
  return context_->storage.size();
}

// A rank's data may have been written by an aggregator, so each rank waits until all have flushed.
void File::sync() {
  await_background();
  DeferredError deferred;
  deferred.attempt([&] { context_->storage.flush(); });
  agree(*context_->team, deferred);
  context_->storage.sync_cache();
}

void File::set_atomic(bool is_atomic) {
  DeferredError deferred;
  if (is_atomic) deferred.attempt([&] { server_.serve_in_background(); });
  sync_caches(deferred, {"flag", is_atomic});
  is_atomic_ = is_atomic;
}

void File::adopt_hints(const HintList& list) {
  Hints hints = context_->hints;
  hints.update(list);
  coll::run(*context_->team, coll::Broadcast{Buffer::of(hints), 0});
  context_->set_hints(hints);
}

void File::set_hints(const HintList& list) {
  coll::barrier(*context_->team);
  adopt_hints(list);
}

HintList File::hints() {
  Hints used = context_->hints;
  used.aggregators = context_->aggregators(used)->size();
  HintList list = used.list();
  list.emplace_back("filename", name());
  return list;
}

void File::set_view(std::optional<Size> displacement, const Datatype& etype, const Datatype& filetype,
                    RepresentationRef representation, const HintList& list, DeferredError deferred) {
  Size current = 0;
  if (mode_.is_sequential) {
    coll::barrier(*context_->team);
    if (is_root()) deferred.attempt([&] { current = view_->byte_offset(server_.pointer()); });
    coll::run(*context_->team, coll::Broadcast{Buffer::of(current), 0});
  }
  Ref<const FileView> view;
  deferred.attempt([&] {
    if (displacement.has_value() == mode_.is_sequential)
      fail(ErrorClass::arg,
           "disp must be MPI_DISPLACEMENT_CURRENT if, and only if, the file has MPI_MODE_SEQUENTIAL");
    view = make_ref<FileView>(displacement.value_or(current), etype, filetype, std::move(representation),
                              mode_.writes);
  });
  agree(*context_->team, deferred);
  view_ = view;
  position_ = 0;
  if (is_root()) server_.pointer() = 0;
  adopt_hints(list);  // its broadcast keeps the other ranks from using the pointer before the reset
}

Size File::seek_target(Size offset, Whence whence, Size current) {
  const Size base = whence == Whence::start     ? 0
                    : whence == Whence::current ? current
                                                : view_->end_offset(size());
  const Size target = checked_add(base, offset);
  if (target < 0)
    fail(ErrorClass::arg, "an offset of {} from position {} lies before the start of '{}'", offset, base,
         name());
  return target;
}

Size File::position() const {
  require_random_access();
  return position_;
}

void File::seek_shared(Size offset, Whence whence) {
  require_random_access();
  sync_caches({}, {"offset", offset});
  DeferredError deferred;
  if (is_root())
    deferred.attempt([&] { server_.pointer() = seek_target(offset, whence, server_.pointer()); });
  agree(*context_->team, deferred, {"whence", static_cast<Size>(whence)});
}

}  // namespace weft::io
