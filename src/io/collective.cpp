// Collective reads and writes. Two small reductions give all ranks a summary of the whole access, from which
// all choose the same method. Independent: each rank has long runs, and accesses them itself. Broadcast: most
// ranks read most of the range, or it is small, so rank 0 reads it once. Otherwise two-phase (two_phase.hpp).
#include "io/file.hpp"

#include "io/two_phase.hpp"

namespace weft::io {
namespace {

// From this average length, one system call for each run costs less than copying through an aggregator.
constexpr double long_run = 256 * KiB;
constexpr Size small_span = 16 * KiB;

// Describes the accesses of all ranks together. `first` and `end` are file offsets.
struct AccessSummary {
  Size first = 0, end = 0;
  Size file_size = 0;
  bool must_be_independent = false;
  double bytes = 0, runs = 0;  // floating, so that the sums cannot overflow

  Size span() const { return end - first; }
};

Steps summarise_accesses(Context context, FileContext* file, Access* access, AccessSummary* summary) {
  const FileRegion& region = access->region;
  const bool has_data = region.size() > 0;
  // An aggregator may be about to access what this rank has written.
  access->deferred.attempt([&] { file->storage.sync_cache(); });
  std::array<double, 2> sums{double(region.size()), double(access->view->runs_in(region))};
  const coll::Allreduce totals{
      coll::in_place, {sums.data(), 2, &Datatype::predefined(TypeId::mpi_double)}, OpId::sum};
  co_await coll::steps(context, totals);

  // All ranks have entered the call, so the size covers all of their earlier writes.
  Size file_size = 0;
  if (!access->is_write() && context.rank == 0)
    access->deferred.attempt([&] { file_size = file->storage.size(); });
  const bool independent = !access->view->is_monotonic_in(region) || file->storage.may_be_another_file();
  std::array<Size, 4> greatest{~(has_data ? region.offset_of(0) : INT64_MAX),
                               has_data ? region.end_of(region.all()) : 0, file_size, independent};
  const coll::Allreduce extremes{
      coll::in_place, {greatest.data(), 4, &Datatype::predefined(TypeId::mpi_int64_t)}, OpId::max};
  co_await coll::steps(context, extremes);
  *summary = {~greatest[0], greatest[1], greatest[2], greatest[3] != 0, sums[0], sums[1]};
}

enum class Method { independent, broadcast, two_phase };

Method choose_method(const AccessSummary& summary, bool is_write, int ranks, bool contends_for_targets) {
  if (summary.must_be_independent) return Method::independent;
  if (is_write && contends_for_targets) return Method::two_phase;
  const auto span = static_cast<double>(summary.span());
  const bool is_read_twice = !is_write && summary.bytes > span;
  if (!is_write && summary.span() <= small_span) return Method::broadcast;
  if (is_read_twice && summary.bytes >= span * ranks * 0.75) return Method::broadcast;
  return !is_read_twice && summary.bytes >= summary.runs * long_run ? Method::independent : Method::two_phase;
}

Steps read_and_broadcast(Context context, FileContext* file, Access* access, Size first, Size end,
                         Size window) {
  const FileRegion& region = access->region;
  window = std::min(window, end - first);
  const std::optional<MutableBytes> in_place = access->data.host_bytes();
  std::byte *image = nullptr, *staged = nullptr;
  const auto allocate = [&] {
    image = context.table<std::byte>(window);
    if (!in_place) staged = context.table<std::byte>(window);
  };
  if (window <= small_span) {
    allocate();
  } else {
    // A rank that cannot get its buffers must not leave the others waiting in a broadcast.
    access->deferred.attempt(allocate);
    co_await agree(context, &access->deferred);
  }
  for (Size done = 0; first < end; first += window) {
    const Size size = std::min(window, end - first);
    if (context.rank == 0) read_image(file->storage, first, mutable_bytes_at(image, size), access->deferred);
    const coll::Broadcast share{Buffer::of_bytes(image, size), 0};
    co_await coll::steps(context, share);
    const FileRegion::Slice slice = region.slice_until(done, first + size);
    if (slice.size == 0) continue;
    region.gather(slice, image, first, in_place ? in_place->data() + done : staged);
    if (!in_place) access->data.copy_in(done, staged, slice.size);
    done += slice.size;
  }
}

Steps access_collectively(Context context, Ref<FileContext> file, Ref<Access> access, Hints hints, int tags) {
  AccessSummary summary;
  Method method = Method::independent;
  if (context.size > 1 && hints.collective_buffering) {
    co_await summarise_accesses(context, file.get(), access.get(), &summary);
    // Nodes that write to the same Lustre target take turns at its lock, however long their runs are.
    const bool contends_for_targets = hints.striping.count > 0 && !file->team->is_on_one_node();
    if (summary.bytes > 0)
      method = choose_method(summary, access->is_write(), context.size, contends_for_targets);
  }
  // Aggregators must see what the other ranks wrote before, and those must see what aggregators write here.
  const auto sync_cache = [&] {
    if (method != Method::independent) access->deferred.attempt([&] { file->storage.sync_cache(); });
  };
  sync_cache();
  if (method != Method::independent && !access->is_write()) {
    summary.end = std::min(summary.end, summary.file_size);
    access->region.cut_at(summary.end);
  }

  Size moved = access->region.size();
  if (method == Method::independent) {
    access->deferred.attempt([&] { moved = access->transfer_independently(file->storage); });
  } else if (summary.span() > 0 && method == Method::broadcast) {
    co_await read_and_broadcast(context, file.get(), access.get(), summary.first, summary.end,
                                hints.largest_window());
  } else if (summary.span() > 0) {
    const auto exchange = make_ref<TwoPhaseExchange>(*file, *access, hints, summary.span(), tags);
    co_await exchange_in_two_phases(context, exchange.get());
  }
  sync_cache();
  co_await agree(context, &access->deferred);
  sync_cache();
  access->deferred.throw_if_failed();
  context.status().bytes = access->finish(moved);
}

Steps agree_on_result(Context context, Ref<Access> access, Size bytes) {
  co_await agree(context, &access->deferred);
  context.status().bytes = bytes;
}

}  // namespace

RequestPtr start_collective(FileContext& file, Access& access) {
  const int tags = file.next_tags();
  const Representation* format = access.view->representation.get();
  return coll::start_composite(
      *file.team, /*calls_user_code=*/format && format->is_users(), [&](Context context) {
        return access_collectively(context, Ref<FileContext>(&file), Ref<Access>(&access), file.hints, tags);
      });
}

RequestPtr start_agreement(FileContext& file, Access& access, Size bytes) {
  return coll::start_composite(*file.team, /*calls_user_code=*/false, [&](Context context) {
    return agree_on_result(context, Ref<Access>(&access), bytes);
  });
}

}  // namespace weft::io
