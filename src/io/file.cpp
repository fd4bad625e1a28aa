// Opening, closing and the other calls that move no data.
#include "io/file.hpp"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "base/checked.hpp"

namespace weft::io {
namespace {

int access_flags(const Mode& mode) { return !mode.writes ? O_RDONLY : mode.reads ? O_RDWR : O_WRONLY; }

Size mode_bits(const Mode& mode) {
  Size bits = 0;
  for (const bool flag : {mode.reads, mode.writes, mode.creates, mode.is_exclusive, mode.deletes_on_close,
                          mode.appends, mode.is_sequential})
    bits = 2 * bits + flag;
  return bits;
}

}  // namespace

// Plain data, which rank 0 sends to the other ranks.
struct File::Opening {
  bool has_succeeded;
  Hints hints;
  Storage::Origin origin;
  SharedBlock pointer_block;
};

// Every rank opens the file here, so that it stays the same file whatever happens to its name.
File::File(Communicator& members, std::string_view name, const Mode& mode, const HintList& hints,
           Outcome outcome)
    : mode_(mode),
      crew_(make_ref<Crew>(members, name, access_flags(mode))),
      keeper_(crew_->make_team(0)),
      view_(make_ref<View>(0, Datatype::byte(), Datatype::byte(), nullptr, mode.writes)) {
  // Before anything is created.
  agree(*crew_->team, outcome, {"amode", mode_bits(mode)});
  Opening opening{};
  if (is_first()) outcome.attempt([&] { opening = open_first(hints); });
  coll::run(*crew_->team, coll::Broadcast{Buffer::of(opening), 0});
  if (!is_first() && opening.has_succeeded) {
    keeper_.find_pointer_in(opening.pointer_block);
    outcome.attempt([&] { crew_->storage.open_after(opening.origin); });
  }
  agree(*crew_->team, outcome);
  crew_->storage.restrict_permissions();
  crew_->hints = opening.hints;
  if (mode_.appends) position_ = opening.origin.size;
}

File::Opening File::open_first(const HintList& list) {
  Hints hints;
  hints.update(list);
  const SharedBlock pointer_block = keeper_.publish_pointer(crew_->team->is_on_one_node());
  const int flags = mode_.creates ? O_CREAT | (mode_.is_exclusive ? O_EXCL : 0) : 0;
  const Storage::Origin origin = crew_->storage.open_first(flags, static_cast<unsigned>(hints.permissions));
  if (hints.block_size == 0) hints.block_size = std::clamp<Size>(origin.block_size, 1, GiB);
  if (hints.buffer_size == 0) hints.buffer_size = crew_->endpoint.settings.io_buffer_size;
  keeper_.pointer() = mode_.appends ? origin.size : 0;
  return {true, hints, origin, pointer_block};
}

// No rank closes its descriptor before all have flushed: NFS removes a file that was deleted while open as
// soon as the node that deleted it closes it.
void File::close() {
  Storage& storage = crew_->storage;
  Outcome outcome;
  bool is_to_be_deleted = false;
  if (mode_.deletes_on_close) {
    // A file that any rank has renamed is kept, and so is another file that has taken the name.
    coll::barrier(*crew_->team);
    if (is_first() || storage.is_dirty())
      outcome.attempt([&] { is_to_be_deleted = storage.still_has_its_name(); });
  }
  if (!is_to_be_deleted) outcome.attempt([&] { storage.flush(); });
  coll::barrier(*crew_->team);
  outcome.attempt([&] { storage.close(); });
  if (mode_.deletes_on_close) {
    // NFS would only rename a file that a rank of rank 0's node still has open.
    coll::barrier(*crew_->team);
    if (is_first() && is_to_be_deleted) outcome.attempt([&] { storage.remove_name(); });
  }
  agree(*crew_->team, outcome);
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
void File::sync_caches(Outcome outcome, Common common) {
  outcome.attempt([&] { crew_->storage.sync_cache(); });
  agree(*crew_->team, outcome, common);
}

void File::change_size(Size bytes, void (Storage::*change)(Size)) {
  require_allowed(Direction::write);
  sync_caches({}, {"size", bytes});
  if (bytes < 0) fail(ErrorClass::arg, "size is {}; it cannot be negative", bytes);
  Outcome outcome;
  if (is_first()) outcome.attempt([&] { (crew_->storage.*change)(bytes); });
  sync_caches(outcome, {});
  crew_->storage.sync_cache();
}

void File::resize(Size bytes) {
  require_random_access();
  change_size(bytes, &Storage::resize);
}

void File::preallocate(Size bytes) { change_size(bytes, &Storage::preallocate); }

// In atomic mode the size must not show part of another rank's write.
Size File::size() {
  if (!is_atomic_) return crew_->storage.size();
  const Keeper::Lock lock(keeper_, 0, INT64_MAX, false);
  return crew_->storage.size();
}

// A rank's data may have been written by an aggregator, so it has to wait for the others.
void File::sync() {
  Outcome outcome;
  outcome.attempt([&] { crew_->storage.flush(); });
  agree(*crew_->team, outcome);
  crew_->storage.sync_cache();
}

void File::set_atomic(bool is_atomic) {
  Outcome outcome;
  if (is_atomic) outcome.attempt([&] { keeper_.stay_available(); });
  sync_caches(outcome, {"flag", is_atomic});
  is_atomic_ = is_atomic;
}

void File::adopt_hints(const HintList& list) {
  Hints hints = crew_->hints;
  hints.update(list);
  coll::run(*crew_->team, coll::Broadcast{Buffer::of(hints), 0});
  crew_->hints = hints;
}

void File::set_hints(const HintList& list) {
  coll::barrier(*crew_->team);
  adopt_hints(list);
}

HintList File::hints() {
  Hints used = crew_->hints;
  used.aggregators = crew_->aggregators(used.aggregators)->size();
  HintList list = used.list();
  list.emplace_back("filename", name());
  return list;
}

void File::set_view(std::optional<Size> displacement, const Datatype& etype, const Datatype& filetype,
                    RepresentationRef representation, const HintList& list, Outcome outcome) {
  Size current = 0;
  if (mode_.is_sequential) {
    coll::barrier(*crew_->team);
    if (is_first()) outcome.attempt([&] { current = view_->byte_offset(keeper_.pointer()); });
    coll::run(*crew_->team, coll::Broadcast{Buffer::of(current), 0});
  }
  Ref<const View> view;
  outcome.attempt([&] {
    if (displacement.has_value() == mode_.is_sequential)
      fail(ErrorClass::arg,
           "disp must be MPI_DISPLACEMENT_CURRENT if, and only if, the file has MPI_MODE_SEQUENTIAL");
    view = make_ref<View>(displacement.value_or(current), etype, filetype, std::move(representation),
                          mode_.writes);
  });
  agree(*crew_->team, outcome);
  view_ = view;
  position_ = 0;
  if (is_first()) keeper_.pointer() = 0;
  adopt_hints(list);  // which also keeps the others from the shared pointer until it has been reset
}

Size File::sought(Size offset, Whence whence, Size current) {
  const Size base = whence == Whence::start     ? 0
                    : whence == Whence::current ? current
                                                : view_->end_offset(size());
  const Size target = checked_add(base, offset);
  if (target < 0)
    fail(ErrorClass::arg, "an offset of {} from position {} lies before the start of '{}'", offset, base,
         name());
  return target;
}

void File::seek(Size offset, Whence whence) { position_ = sought(offset, whence, position()); }

Size File::position() const {
  require_random_access();
  return position_;
}

void File::seek_shared(Size offset, Whence whence) {
  require_random_access();
  sync_caches({}, {"offset", offset});
  Outcome outcome;
  if (is_first()) outcome.attempt([&] { keeper_.pointer() = sought(offset, whence, keeper_.pointer()); });
  agree(*crew_->team, outcome, {"whence", static_cast<Size>(whence)});
}

}  // namespace weft::io
