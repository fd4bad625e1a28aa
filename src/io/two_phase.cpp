// Every rank's part of two-phase I/O: it sends its access requests, and then sends or receives its data.
#include "io/two_phase.hpp"

#include "datatype/constructors.hpp"

namespace weft::io {
namespace {

// The most bytes of a non-contiguous buffer that are packed and in flight at once.
constexpr Size max_staged_bytes = 8 * MiB;

struct OutgoingRequest {
  AccessRequest request;
  std::vector<Size> offsets, lengths;  // used only by list_runs
  std::vector<std::byte> serialised_runs;
  Bytes description;
};

// The key is the aggregator's index.
using OutgoingRequests = std::map<int, OutgoingRequest>;

OutgoingRequests find_aggregators(const TwoPhaseExchange& exchange) {
  const FileRegion& region = exchange.access->region;
  OutgoingRequests requests;
  for (Size done = 0; done < region.size() && std::ssize(requests) < exchange.aggregators->size();) {
    const Size window = exchange.window_at(region, done);
    requests[exchange.aggregator_of(window)];
    done += exchange.slice_in(window, region, done).size;
  }
  return requests;
}

// Describes the region to each aggregator as a list of the runs in that aggregator's windows.
void list_runs(const TwoPhaseExchange& exchange, OutgoingRequests& requests) {
  const FileRegion& region = exchange.access->region;
  region.for_each_run(region.all(), [&](Size offset, Size length) {
    for (Size piece = 0; length > 0; offset += piece, length -= piece) {
      piece = std::min(length, exchange.window_size - offset % exchange.window_size);
      OutgoingRequest& outgoing = requests[exchange.aggregator_of(offset / exchange.window_size)];
      outgoing.offsets.push_back(offset);
      outgoing.lengths.push_back(piece);
    }
  });
  for (auto& [aggregator, outgoing] : requests) {
    const TypeRef runs = types::hindexed(std::exchange(outgoing.lengths, {}),
                                         std::exchange(outgoing.offsets, {}), Datatype::byte());
    serialise(*runs, outgoing.serialised_runs);
    outgoing.description = outgoing.serialised_runs;
    outgoing.request = {.size = runs->size()};
  }
}

OutgoingRequests make_requests(const TwoPhaseExchange& exchange) {
  const FileRegion& region = exchange.access->region;
  const FileView& view = *exchange.access->view;
  OutgoingRequests requests = find_aggregators(exchange);
  if (requests.empty()) return requests;
  // Listing a run costs about as much as sending and reading this many bytes of a description.
  constexpr Size cost_of_run = 64;
  if (region.is_one_run(region.all())) {
    for (auto& [aggregator, outgoing] : requests)
      outgoing.request = {.displacement = region.offset_of(0), .size = region.size()};
  } else if (view.runs_in(region) < std::ssize(view.description()) * std::ssize(requests) / cost_of_run) {
    list_runs(exchange, requests);
  } else {
    for (auto& [aggregator, outgoing] : requests) {
      outgoing.request = {
          .displacement = region.displacement(), .skip = region.skip(), .size = region.size()};
      outgoing.description = view.description();
    }
  }
  return requests;
}

// The caller owns the requests, because an exception here would destroy a local under the pending sends.
Steps send_requests(Context context, const TwoPhaseExchange* exchange, OutgoingRequests* requests) {
  for (auto& entry : *requests) {
    OutgoingRequest& outgoing = entry.second;
    const int to = exchange->rank_of(entry.first);
    outgoing.request.rank = context.rank;
    outgoing.request.description_size = std::ssize(outgoing.description);
    context.include(
        exchange->send(to, exchange->request_tag, Buffer::of(outgoing.request), SendMode::synchronous));
    if (!outgoing.description.empty())
      context.include(
          exchange->send(to, exchange->description_tag,
                         Buffer::of_bytes(outgoing.description.data(), outgoing.request.description_size)));
    co_await context.await_window();
  }
  co_await context.finish();
}

Size staging_size(const TwoPhaseExchange& exchange) {
  return std::min(exchange.access->region.size(), std::max(exchange.window_size, max_staged_bytes));
}

// Sends or receives the slice of each window, in batches that fit `staging` unless that is null.
Steps move_own_data(Context context, const TwoPhaseExchange* exchange, std::byte* staging) {
  const Access& access = *exchange->access;
  const FileRegion& region = access.region;
  const Size capacity = staging ? staging_size(*exchange) : region.size();
  std::byte* const packed = staging ? staging : access.data.host_bytes()->data();
  for (Size done = 0; done < region.size();) {
    const Size batch = done;
    while (done < region.size()) {
      const Size window = exchange->window_at(region, done);
      const Size size = exchange->slice_in(window, region, done).size;
      if (done + size - batch > capacity) break;
      assert(size > 0);
      const Buffer slice = Buffer::of_bytes(packed + (done - batch), size);
      const int rank = exchange->rank_of(exchange->aggregator_of(window));
      if (staging && access.is_write()) access.data.copy_out(done, packed + (done - batch), size);
      context.include(access.is_write() ? exchange->send(rank, exchange->data_tag, slice)
                                        : exchange->receive(rank, exchange->data_tag, slice));
      done += size;
      co_await context.await_window();
    }
    co_await context.finish();
    if (staging && !access.is_write()) access.data.copy_in(batch, packed, done - batch);
  }
}

}  // namespace

// This rank's aggregator, which runs beside exchange_in_two_phases. If it fails, that must fail too, or it
// would wait for the aggregator's replies. If that throws, the aggregator is still pending and must not be
// destroyed.
struct RunningAggregator final : Request::Listener, NonMovable {
  explicit RunningAggregator(Context caller) : context(caller) {}
  ~RunningAggregator() { Request::abandon(std::move(request)); }

  void on_done(Request& done) override {
    if (done.error()) context.interrupt(*done.error());
  }

  Context context;
  RequestPtr request;
};

TwoPhaseExchange::TwoPhaseExchange(FileContext& shared, Access& own, const Hints& hints, Size span, int tags)
    : file(&shared),
      access(&own),
      aggregators(shared.aggregators(hints)),
      window_size(hints.striping.count > 0
                      ? hints.alignment()
                      : std::min(round_up(divide_up(span, aggregators->size()), hints.alignment()),
                                 hints.largest_window())),
      windows_per_stripe(hints.striping.count > 0 ? hints.striping.size / window_size : 1),
      stripes_per_round(std::max<Size>(hints.striping.count, aggregators->size())),
      image_size(std::min(window_size, span)),
      request_tag(tags),
      description_tag(tags + 1),
      data_tag(tags + 2) {}

Size TwoPhaseExchange::next_window_of(int aggregator, Size window) const {
  const Size count = aggregators->size(), stripe = window / windows_per_stripe;
  const Size place = stripe % stripes_per_round, next = place + (aggregator - place % count + count) % count;
  assert(next > place);
  return (stripe - place + (next < stripes_per_round ? next : stripes_per_round + aggregator)) *
         windows_per_stripe;
}

RequestPtr TwoPhaseExchange::send(int rank, int tag, const Buffer& data, SendMode mode) const {
  return file->endpoint.messenger.start_send({*file->message_team, rank, tag}, data, mode);
}

RequestPtr TwoPhaseExchange::receive(int rank, int tag, const Buffer& into) const {
  return file->endpoint.messenger.start_receive({*file->message_team, rank, tag}, into);
}

Steps exchange_in_two_phases(Context context, TwoPhaseExchange* exchange) {
  RunningAggregator aggregator(context);
  const std::optional<int> index = exchange->aggregators->rank_of(context.team.endpoint.identity.self);
  if (index) aggregator.request = start_aggregating(*exchange, *index);
  if (aggregator.request) {
    aggregator.request->throw_if_failed();
    aggregator.request->notify(aggregator);
  }
  // The large allocations come before the reduction, so that a failure can still cancel the exchange.
  Access& access = *exchange->access;
  OutgoingRequests requests;
  std::byte* staging = nullptr;
  access.deferred.attempt([&] {
    if (!access.data.host_bytes()) staging = context.table<std::byte>(staging_size(*exchange));
    requests = make_requests(*exchange);
  });
  co_await send_requests(context, exchange, &requests);
  Size failures = access.deferred.error().has_value();
  const coll::Allreduce count_failures{
      coll::in_place, {&failures, 1, &Datatype::predefined(TypeId::mpi_int64_t)}, OpId::sum};
  co_await coll::steps(context, count_failures);
  exchange->is_cancelled = failures > 0;
  static constexpr AccessRequest last{};
  if (index) context.include(exchange->send(context.rank, exchange->request_tag, Buffer::of(last)));
  if (!exchange->is_cancelled) co_await move_own_data(context, exchange, staging);
  context.include(std::move(aggregator.request));
  co_await context.finish();
}

}  // namespace weft::io
