// The part of two-phase I/O that every rank plays.
#include "io/two_phase.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "datatype/constructors.hpp"
#include "datatype/cursor.hpp"
#include "datatype/serial.hpp"
#include "p2p/endpoint.hpp"

namespace weft::io {
namespace {

using coll::Context;
using coll::Steps;

// How much of a buffer that is not contiguous may be under way at once.
constexpr Size most_staged = 8 * MiB;

struct OwnClaim {
  Claim claim;
  std::vector<Size> offsets, lengths;  // if the claim lists runs
  std::vector<std::byte> listed;
  Bytes description;
};

// By aggregator.
using OwnClaims = std::map<int, OwnClaim>;

OwnClaims find_aggregators(const Exchange& exchange) {
  const Region& region = exchange.access->region;
  OwnClaims claims;
  for (Size done = 0; done < region.size() && std::ssize(claims) < exchange.aggregators->size();) {
    const Size window = exchange.window_at(region, done);
    claims[exchange.aggregator_of(window)];
    done += exchange.slice_in(window, region, done).size;
  }
  return claims;
}

// Gives each aggregator only the runs in its own windows.
void list_runs(const Exchange& exchange, OwnClaims& claims) {
  const Region& region = exchange.access->region;
  region.for_each_run(region.all(), [&](Size offset, Size length) {
    for (Size piece = 0; length > 0; offset += piece, length -= piece) {
      piece = std::min(length, exchange.window_size - offset % exchange.window_size);
      OwnClaim& own = claims[exchange.aggregator_of(offset / exchange.window_size)];
      own.offsets.push_back(offset);
      own.lengths.push_back(piece);
    }
  });
  for (auto& [aggregator, own] : claims) {
    const TypeRef runs =
        types::hindexed(std::exchange(own.lengths, {}), std::exchange(own.offsets, {}), Datatype::byte());
    serialise(*runs, own.listed);
    own.description = own.listed;
    own.claim = {.size = runs->size()};
  }
}

OwnClaims make_claims(const Exchange& exchange) {
  const Region& region = exchange.access->region;
  const View& view = *exchange.access->view;
  OwnClaims claims = find_aggregators(exchange);
  if (claims.empty()) return claims;
  // Listing a run costs about as much as sending and reading this many bytes of a description.
  constexpr Size cost_of_run = 64;
  if (region.is_one_run(region.all())) {
    for (auto& [aggregator, own] : claims)
      own.claim = {.displacement = region.offset_of(0), .size = region.size()};
  } else if (view.runs_in(region) < std::ssize(view.description()) * std::ssize(claims) / cost_of_run) {
    list_runs(exchange, claims);
  } else {
    for (auto& [aggregator, own] : claims) {
      own.claim = {.displacement = region.displacement(), .skip = region.skip(), .size = region.size()};
      own.description = view.description();
    }
  }
  return claims;
}

// The caller owns the claims, because an exception here would destroy a local under the pending sends.
Steps send_claims(Context context, const Exchange* exchange, OwnClaims* claims) {
  for (auto& entry : *claims) {
    OwnClaim& own = entry.second;
    const int to = exchange->rank_of(entry.first);
    own.claim.rank = context.rank;
    own.claim.description_size = std::ssize(own.description);
    context.include(exchange->send(to, exchange->claim_tag, Buffer::of(own.claim), SendMode::synchronous));
    if (!own.description.empty())
      context.include(exchange->send(to, exchange->description_tag,
                                     Buffer::of_bytes(own.description.data(), own.claim.description_size)));
    co_await context.make_room();
  }
  co_await context.finish();
}

Size staging_size(const Exchange& exchange) {
  return std::min(exchange.access->region.size(), std::max(exchange.window_size, most_staged));
}

// Sends or receives the slice of each window, in batches that fit `staging` unless that is null.
Steps move_own_data(Context context, const Exchange* exchange, std::byte* staging) {
  const Access& access = *exchange->access;
  const Region& region = access.region;
  const bool is_staged = staging != nullptr;
  const Size capacity = is_staged ? staging_size(*exchange) : region.size();
  std::byte* const packed = is_staged ? staging : access.data.start();
  for (Size done = 0; done < region.size();) {
    const Size batch = done;
    while (done < region.size()) {
      const Size window = exchange->window_at(region, done);
      const Size size = exchange->slice_in(window, region, done).size;
      if (done + size - batch > capacity) break;
      const Buffer slice = Buffer::of_bytes(packed + (done - batch), size);
      const int rank = exchange->rank_of(exchange->aggregator_of(window));
      if (is_staged && access.is_write()) Cursor(access.data, done).pack(slice.start(), size);
      context.include(access.is_write() ? exchange->send(rank, exchange->data_tag, slice)
                                        : exchange->receive(rank, exchange->data_tag, slice));
      done += size;
      co_await context.make_room();
    }
    co_await context.finish();
    if (is_staged && !access.is_write()) Cursor(access.data, batch).unpack(packed, done - batch);
  }
}

}  // namespace

// Should this rank's own part fail, its aggregator's is left to end by itself.
struct Beside : Pinned {
  ~Beside() { Request::abandon(std::move(request)); }
  RequestPtr request;
};

Exchange::Exchange(Crew& of, Access& own, const Hints& hints, Size span, int tags)
    : crew(&of),
      access(&own),
      aggregators(of.aggregators(hints.aggregators)),
      window_size(
          std::min(round_up(divide_up(span, aggregators->size()), hints.block_size), hints.largest_window())),
      image_size(std::min(window_size, span)),
      claim_tag(tags),
      description_tag(tags + 1),
      data_tag(tags + 2) {}

RequestPtr Exchange::send(int rank, int tag, const Buffer& data, SendMode mode) const {
  return crew->endpoint.messenger.start_send({*crew->messages, rank, tag}, data, mode);
}

RequestPtr Exchange::receive(int rank, int tag, const Buffer& into) const {
  return crew->endpoint.messenger.start_receive({*crew->messages, rank, tag}, into);
}

Steps exchange_in_two_phases(Context context, Exchange* exchange) {
  Beside aggregator;
  const std::optional<int> index = exchange->aggregators->rank_of(context.team.endpoint.identity.self);
  if (index) aggregator.request = start_aggregating(*exchange, *index);
  // What needs much memory comes first, where a failure can still call the exchange off.
  Access& access = *exchange->access;
  OwnClaims claims;
  std::byte* staging = nullptr;
  access.outcome.attempt([&] {
    if (!access.data.is_contiguous()) staging = context.scratch(staging_size(*exchange)).start();
    claims = make_claims(*exchange);
  });
  co_await send_claims(context, exchange, &claims);
  Size failures = access.outcome.error().has_value();
  const coll::Allreduce count_failures{
      coll::in_place, {&failures, 1, &Datatype::predefined(TypeId::mpi_int64_t)}, OpId::sum};
  co_await coll::steps(context, count_failures);
  exchange->is_called_off = failures > 0;
  static constexpr Claim last{};
  if (index) context.include(exchange->send(context.rank, exchange->claim_tag, Buffer::of(last)));
  if (!exchange->is_called_off) co_await move_own_data(context, exchange, staging);
  context.include(std::move(aggregator.request));
  co_await context.finish();
}

}  // namespace weft::io
