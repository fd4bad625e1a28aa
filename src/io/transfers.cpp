// The calls of a File that read and write.

#include "base/checked.hpp"
#include "io/file.hpp"

namespace weft::io {
namespace {

// A nonblocking independent access that the progress thread does, or else the program's next call that polls.
// The access must be placed, take no lock and call no user code.
class BackgroundAccess final : public Request, Task {
 public:
  BackgroundAccess(FileContext& file, Access& access) : file_(&file), access_(&access) {
    ++file.background_accesses;
    file.endpoint.progress.schedule(*this);
  }
  ~BackgroundAccess() override {
    if (!is_linked()) return;
    unlink();
    --file_->background_accesses;
  }

 private:
  void describe(WaitRecord&) const override {}
  bool may_run_in_background() const override { return true; }

  void run() override {
    try {
      status.bytes = access_->finish(access_->transfer_independently(file_->storage));
    } catch (...) {
      set_error(current_error());
    }
    --file_->background_accesses;
    complete();
  }

  const Ref<FileContext> file_;
  const Ref<Access> access_;
};

}  // namespace

Size File::measure(Access& access, AccessStart start) const {
  require_allowed(access.direction);
  if (start.pointer != Pointer::shared) require_random_access();
  return access.measure();
}

// Returns the access's offset and advances its file pointer. The pointer moves by the amount requested and
// before the transfer, so that nonblocking accesses can overlap in time.
Size File::take_offset(AccessStart start, Size etypes) {
  if (start.pointer == Pointer::none) return start.offset;
  if (start.pointer == Pointer::shared) return etypes == 0 ? 0 : server_.advance_pointer(etypes);
  return std::exchange(position_, checked_add(position_, etypes));
}

// Rank 0 can use the shared pointer directly: after the allreduce all ranks have entered the call, and none
// can leave the scan before rank 0 has entered it.
Size File::take_offset_in_rank_order(Size etypes) {
  const Datatype* number = &Datatype::predefined(TypeId::mpi_int64_t);
  Size total = etypes, end = etypes;
  coll::run(*context_->team, coll::Allreduce{coll::in_place, {&total, 1, number}, OpId::sum});
  if (is_root()) {
    end += server_.pointer();
    server_.pointer() += total;
  }
  coll::run(*context_->team, coll::Scan{coll::in_place, {&end, 1, number}, OpId::sum});
  return end - etypes;
}

Size File::transfer_atomically(const Access& access) {
  const FileRegion& region = access.region;
  if (region.size() == 0) return 0;
  const bool has_bounds = access.view->is_monotonic_in(region);
  const SharedPointerServer::Lock lock(server_, has_bounds ? region.offset_of(0) : 0,
                                       has_bounds ? region.end_of(region.all()) : INT64_MAX,
                                       access.is_write());
  context_->storage.sync_cache();
  const Size bytes = access.transfer_independently(context_->storage);
  context_->storage.sync_cache();
  return bytes;
}

void File::await_background() {
  context_->endpoint.progress.wait_until(needs_no_rank, [&] { return context_->background_accesses == 0; });
}

Status File::transfer(Direction direction, AccessStart start, const Buffer& buffer) {
  context_->endpoint.progress.note_size(buffer.size());
  Access access(direction, buffer, *view_);
  access.place_at(take_offset(start, measure(access, start)));
  return {.bytes = access.finish(is_atomic_ ? transfer_atomically(access)
                                            : access.transfer_independently(context_->storage))};
}

RequestPtr File::start_transfer(Direction direction, AccessStart start, const Buffer& buffer,
                                Status& status) {
  // A smaller access to the page cache takes less time than handing it to another thread.
  constexpr Size least_in_background = 256 * KiB;
  const Representation* format = view_->representation.get();
  if (buffer.size() < least_in_background || is_atomic_ || (format && format->is_users()) ||
      !context_->endpoint.settings.progress_thread) {
    status = transfer(direction, start, buffer);
    return nullptr;
  }
  const auto access = make_ref<Access>(direction, buffer, *view_);
  context_->endpoint.progress.note_size(buffer.size());
  access->place_at(take_offset(start, measure(*access, start)));
  return RequestPtr(new (context_->endpoint.pool) BackgroundAccess(*context_, *access));
}

RequestPtr File::start_collective_transfer(Direction direction, AccessStart start, const Buffer& buffer) {
  const auto access = make_ref<Access>(direction, buffer, *view_);
  context_->endpoint.progress.note_size(buffer.size());
  Size etypes = 0;
  access->deferred.attempt([&] { etypes = measure(*access, start); });
  if (start.pointer == Pointer::shared) start = {Pointer::none, take_offset_in_rank_order(etypes)};
  access->deferred.attempt([&] { access->place_at(take_offset(start, etypes)); });
  if (!is_atomic_) return start_collective(*context_, *access);
  Size bytes = 0;
  access->deferred.attempt([&] { bytes = access->finish(transfer_atomically(*access)); });
  return start_agreement(*context_, *access, bytes);
}

Status File::transfer_collectively(Direction direction, AccessStart start, const Buffer& buffer) {
  const RequestPtr request = start_collective_transfer(direction, start, buffer);
  context_->endpoint.progress.wait(*request);
  request->throw_if_failed();
  return request->status;
}

}  // namespace weft::io
