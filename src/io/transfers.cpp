// The calls of a File that read and write.

#include "base/checked.hpp"
#include "io/collective.hpp"
#include "io/file.hpp"

namespace weft::io {

Size File::measure(Access& access, Place place) const {
  require_allowed(access.direction);
  if (place.pointer != Pointer::shared) require_random_access();
  return access.measure();
}

// A pointer moves by what was asked for, and at once, so that accesses may overlap in time.
Size File::claim_place(Place place, Size etypes) {
  if (place.pointer == Pointer::none) return place.offset;
  if (place.pointer == Pointer::shared) return etypes == 0 ? 0 : keeper_.advance_pointer(etypes);
  const Size start = position_;
  position_ = checked_add(start, etypes);
  return start;
}

// When rank 0 has the total, no rank is still using the pointer, and none gets its place before it has moved.
Size File::claim_in_order(Size etypes) {
  const Datatype* number = &Datatype::predefined(TypeId::mpi_int64_t);
  Size total = etypes, end = etypes;
  coll::run(*crew_->team, coll::Allreduce{coll::in_place, {&total, 1, number}, OpId::sum});
  if (is_first()) {
    end += keeper_.pointer();
    keeper_.pointer() += total;
  }
  coll::run(*crew_->team, coll::Scan{coll::in_place, {&end, 1, number}, OpId::sum});
  return end - etypes;
}

Size File::transfer_atomically(const Access& access) {
  const Region& region = access.region;
  if (region.size() == 0) return 0;
  const bool rises = access.view->rises_in(region);
  const Keeper::Lock lock(keeper_, rises ? region.offset_of(0) : 0,
                          rises ? region.end_of(region.all()) : INT64_MAX, access.is_write());
  crew_->storage.sync_cache();
  const Size bytes = access.transfer_alone(crew_->storage);
  crew_->storage.sync_cache();
  return bytes;
}

Status File::transfer(Direction direction, Place place, const Buffer& buffer) {
  Access access(direction, buffer, *view_);
  access.place_at(claim_place(place, measure(access, place)));
  return {.bytes = access.finish(is_atomic_ ? transfer_atomically(access)
                                            : access.transfer_alone(crew_->storage))};
}

RequestPtr File::start_together(Direction direction, Place place, const Buffer& buffer) {
  const auto access = make_ref<Access>(direction, buffer, *view_);
  Size etypes = 0;
  access->outcome.attempt([&] { etypes = measure(*access, place); });
  if (place.pointer == Pointer::shared) place = {Pointer::none, claim_in_order(etypes)};
  access->outcome.attempt([&] { access->place_at(claim_place(place, etypes)); });
  if (!is_atomic_) return start_collective(*crew_, *access);
  Size bytes = 0;
  access->outcome.attempt([&] { bytes = access->finish(transfer_atomically(*access)); });
  return start_conclusion(*crew_, *access, bytes);
}

Status File::transfer_together(Direction direction, Place place, const Buffer& buffer) {
  const RequestPtr request = start_together(direction, place, buffer);
  crew_->endpoint.progress.wait(*request);
  request->throw_if_failed();
  return request->status;
}

}  // namespace weft::io
