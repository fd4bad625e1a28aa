#include "io/collective.hpp"

#include <algorithm>
#include <array>

#include "coll/context.hpp"
#include "datatype/cursor.hpp"
#include "io/two_phase.hpp"

namespace weft::io {
namespace {

using coll::Context;
using coll::Steps;

// With runs this long, a system call for each costs less than another copy.
constexpr double long_run = 256 * KiB;
constexpr Size tiny_span = 16 * KiB;

// Of the accesses of all ranks together.
struct Survey {
  Size first = 0, end = 0;
  Size file_size = 0;
  bool must_go_alone = false;
  double bytes = 0, runs = 0;  // floating, so that the sums cannot overflow

  Size span() const { return end - first; }
};

Steps take_survey(Context context, Crew* crew, Access* access, Survey* survey) {
  const Region& region = access->region;
  const bool has_data = region.size() > 0;
  // Other ranks may be about to access what this one has written.
  access->outcome.attempt([&] { crew->storage.sync_cache(); });
  std::array<double, 2> sums{double(region.size()), double(access->view->runs_in(region))};
  const coll::Allreduce totals{
      coll::in_place, {sums.data(), 2, &Datatype::predefined(TypeId::mpi_double)}, OpId::sum};
  co_await coll::steps(context, totals);

  // All ranks have entered the call, so the size covers all of their earlier writes.
  Size file_size = 0;
  if (!access->is_write() && context.rank == 0)
    access->outcome.attempt([&] { file_size = crew->storage.size(); });
  const bool must_go_alone = !access->view->rises_in(region) || crew->storage.may_be_another_file();
  std::array<Size, 4> greatest{~(has_data ? region.offset_of(0) : INT64_MAX),
                               has_data ? region.end_of(region.all()) : 0, file_size, must_go_alone};
  const coll::Allreduce extremes{
      coll::in_place, {greatest.data(), 4, &Datatype::predefined(TypeId::mpi_int64_t)}, OpId::max};
  co_await coll::steps(context, extremes);
  *survey = {~greatest[0], greatest[1], greatest[2], greatest[3] != 0, sums[0], sums[1]};
}

enum class Method { alone, broadcast, two_phase };

Method choose_method(const Survey& survey, bool is_write, int ranks) {
  if (survey.must_go_alone) return Method::alone;
  const auto span = static_cast<double>(survey.span());
  const bool is_read_twice = !is_write && survey.bytes > span;
  if (!is_write && survey.span() <= tiny_span) return Method::broadcast;
  if (is_read_twice && survey.bytes >= span * ranks * 0.75) return Method::broadcast;
  return !is_read_twice && survey.bytes >= survey.runs * long_run ? Method::alone : Method::two_phase;
}

Steps read_and_broadcast(Context context, Crew* crew, Access* access, Size first, Size end, Size window) {
  const Region& region = access->region;
  window = std::min(window, end - first);
  std::byte *image = nullptr, *staged = nullptr;
  const auto allocate = [&] {
    image = context.scratch(window).start();
    if (!access->data.is_contiguous()) staged = context.scratch(window).start();
  };
  if (window <= tiny_span) {
    allocate();
  } else {
    // A rank that cannot get its buffers must not leave the others waiting in a broadcast.
    access->outcome.attempt(allocate);
    co_await agree(context, &access->outcome);
  }
  for (Size done = 0; first < end; first += window) {
    const Size size = std::min(window, end - first);
    if (context.rank == 0) read_image(crew->storage, first, mutable_bytes_at(image, size), access->outcome);
    const coll::Broadcast share{Buffer::of_bytes(image, size), 0};
    co_await coll::steps(context, share);
    const Region::Slice slice = region.slice_until(done, first + size);
    if (slice.size == 0) continue;
    region.gather(slice, image, first, staged ? staged : access->data.start() + done);
    if (staged) Cursor(access->data, done).unpack(staged, slice.size);
    done += slice.size;
  }
}

Steps access_together(Context context, Ref<Crew> crew, Ref<Access> access, Hints hints, int tags) {
  Survey survey;
  Method method = Method::alone;
  if (context.size > 1 && hints.aggregates) {
    co_await take_survey(context, crew.get(), access.get(), &survey);
    if (survey.bytes > 0) method = choose_method(survey, access->is_write(), context.size);
  }
  // Ranks that access the file for others need what those have written back, and write back in turn.
  const auto sync_cache = [&] {
    if (method != Method::alone) access->outcome.attempt([&] { crew->storage.sync_cache(); });
  };
  sync_cache();
  if (method != Method::alone && !access->is_write()) {
    survey.end = std::min(survey.end, survey.file_size);
    access->region.cut_at(survey.end);
  }

  Size moved = access->region.size();
  if (method == Method::alone) {
    access->outcome.attempt([&] { moved = access->transfer_alone(crew->storage); });
  } else if (survey.span() > 0 && method == Method::broadcast) {
    co_await read_and_broadcast(context, crew.get(), access.get(), survey.first, survey.end,
                                hints.largest_window());
  } else if (survey.span() > 0) {
    const auto exchange = make_ref<Exchange>(*crew, *access, hints, survey.span(), tags);
    co_await exchange_in_two_phases(context, exchange.get());
  }
  sync_cache();
  co_await agree(context, &access->outcome);
  sync_cache();
  access->outcome.throw_if_failed();
  context.status().bytes = access->finish(moved);
}

Steps conclude(Context context, Ref<Access> access, Size bytes) {
  co_await agree(context, &access->outcome);
  context.status().bytes = bytes;
}

}  // namespace

RequestPtr start_collective(Crew& crew, Access& access) {
  const int tags = crew.next_tags();
  return coll::start_composite(*crew.team, [&](Context context) {
    return access_together(context, Ref<Crew>(&crew), Ref<Access>(&access), crew.hints, tags);
  });
}

RequestPtr start_conclusion(Crew& crew, Access& access, Size bytes) {
  return coll::start_composite(
      *crew.team, [&](Context context) { return conclude(context, Ref<Access>(&access), bytes); });
}

}  // namespace weft::io
