// The part of two-phase I/O that only aggregators play.
#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "datatype/serial.hpp"
#include "io/coverage.hpp"
#include "io/two_phase.hpp"

namespace weft::io {
namespace {

using coll::Context;
using coll::Steps;

class Aggregator {
 public:
  Aggregator(const Exchange& exchange, int index) : exchange_(exchange), index_(index) {}

  static Steps run(Context context, Ref<Exchange> exchange, int index);

 private:
  struct Client {
    int rank;
    Region region;
    Region::Slice slice = {};  // in the window that it waits for
  };

  // The coroutines are static, because their frames are allocated through their first parameter.
  static Steps collect_claims(Context, Aggregator*);
  static Steps write_window(Context, Aggregator*, std::span<const Client>);
  static Steps read_window(Context, Aggregator*, std::span<const Client>);

  void enqueue(Client client, Size from);
  void frame(std::span<const Client>);
  std::byte* place_for(const Client&, Size& staged) const;
  void take_in(std::span<const Client> batch);
  void write_out() const;

  const Exchange& exchange_;
  const int index_;
  std::map<Size, std::vector<Client>> waiting_;  // by window

  // The image holds the file from `first_` to `end_`. Slices that are not one run pass through `staging_`.
  std::byte* image_ = nullptr;
  std::byte* staging_ = nullptr;
  Size first_ = 0, end_ = 0;
  Coverage coverage_;
};

// Finds the next of this aggregator's windows that the client touches, from a position on.
void Aggregator::enqueue(Client client, Size from) {
  const int count = exchange_.aggregators->size();
  while (from < client.region.size()) {
    const Size window = exchange_.window_at(client.region, from);
    const Size ahead = (index_ - exchange_.aggregator_of(window) + count) % count;
    if (ahead == 0) {
      client.slice = exchange_.slice_in(window, client.region, from);
      waiting_[window].push_back(std::move(client));
      return;
    }
    from = client.region.size_before((window + ahead) * exchange_.window_size);
  }
}

Steps Aggregator::collect_claims(Context context, Aggregator* self) {
  const Exchange& exchange = self->exchange_;
  Claim claim;
  std::vector<std::byte> description;
  for (;;) {
    context.include(exchange.receive(any_source, exchange.claim_tag, Buffer::of(claim)));
    co_await context.finish();
    if (claim.rank == no_process) co_return;
    const auto rank = static_cast<int>(claim.rank);
    description.resize(claim.description_size);
    if (!description.empty())
      context.include(exchange.receive(rank, exchange.description_tag,
                                       Buffer::of_bytes(description.data(), claim.description_size)));
    co_await context.finish();
    const TypeRef tile = description.empty() ? TypeRef(&Datatype::byte()) : deserialise(description);
    self->enqueue({rank, Region(*tile, claim.displacement, claim.skip, claim.size)}, 0);
  }
}

void Aggregator::frame(std::span<const Client> clients) {
  first_ = INT64_MAX;
  end_ = 0;
  for (const Client& client : clients) {
    first_ = std::min(first_, client.region.offset_of(client.slice.from));
    end_ = std::max(end_, client.region.end_of(client.slice));
  }
}

// Where the client's slice lies packed; null if the staging buffer is full.
std::byte* Aggregator::place_for(const Client& client, Size& staged) const {
  if (client.region.is_one_run(client.slice))
    return image_ + (client.region.offset_of(client.slice.from) - first_);
  if (staged + client.slice.size > exchange_.image_size) return nullptr;
  return staging_ + std::exchange(staged, staged + client.slice.size);
}

Steps Aggregator::write_window(Context context, Aggregator* self, std::span<const Client> clients) {
  const Exchange& exchange = self->exchange_;
  self->coverage_.reset(self->end_ - self->first_);
  while (!clients.empty()) {
    std::size_t batch = 0;
    for (Size staged = 0; batch < clients.size(); ++batch) {
      const Client& client = clients[batch];
      std::byte* place = self->place_for(client, staged);
      if (!place) break;
      context.include(
          exchange.receive(client.rank, exchange.data_tag, Buffer::of_bytes(place, client.slice.size)));
      co_await context.make_room();
    }
    co_await context.finish();
    self->take_in(clients.first(batch));
    clients = clients.subspan(batch);
  }
  self->write_out();
}

void Aggregator::take_in(std::span<const Client> batch) {
  Size staged = 0;
  for (const Client& client : batch) {
    if (!client.region.is_one_run(client.slice))
      client.region.scatter(client.slice, place_for(client, staged), image_, first_);
    client.region.for_each_run(client.slice,
                               [&](Size offset, Size length) { coverage_.mark(offset - first_, length); });
  }
}

// Holes are left alone, so whatever others write there meanwhile stays.
void Aggregator::write_out() const {
  exchange_.access->outcome.attempt([&] {
    coverage_.for_each_run([&](Size at, Size length) {
      exchange_.crew->storage.write(first_ + at, bytes_at(image_ + at, length));
    });
  });
}

Steps Aggregator::read_window(Context context, Aggregator* self, std::span<const Client> clients) {
  const Exchange& exchange = self->exchange_;
  read_image(exchange.crew->storage, self->first_, mutable_bytes_at(self->image_, self->end_ - self->first_),
             exchange.access->outcome);
  Size staged = 0;
  for (const Client& client : clients) {
    std::byte* place = self->place_for(client, staged);
    if (!place) {
      co_await context.finish();
      staged = 0;
      place = self->place_for(client, staged);
    }
    if (!client.region.is_one_run(client.slice))
      client.region.gather(client.slice, self->image_, self->first_, place);
    context.include(
        exchange.send(client.rank, exchange.data_tag, Buffer::of_bytes(place, client.slice.size)));
    co_await context.make_room();
  }
  co_await context.finish();
}

Steps Aggregator::run(Context context, Ref<Exchange> exchange, int index) {
  Aggregator self(*exchange, index);
  exchange->access->outcome.attempt([&] {
    self.image_ = context.scratch(exchange->image_size).start();
    self.staging_ = context.scratch(exchange->image_size).start();
    if (exchange->access->is_write()) self.coverage_.reset(exchange->image_size);
  });
  co_await collect_claims(context, &self);
  if (exchange->is_called_off) co_return;
  while (!self.waiting_.empty()) {
    std::vector<Client> clients = std::move(self.waiting_.begin()->second);
    self.waiting_.erase(self.waiting_.begin());
    std::sort(clients.begin(), clients.end(),
              [](const Client& a, const Client& b) { return a.rank < b.rank; });
    self.frame(clients);
    if (exchange->access->is_write())
      co_await write_window(context, &self, clients);
    else
      co_await read_window(context, &self, clients);
    for (const Client& client : clients) self.enqueue(client, client.slice.from + client.slice.size);
  }
}

}  // namespace

RequestPtr start_aggregating(Exchange& exchange, int index) {
  return coll::start_composite(*exchange.crew->solo, [&](Context context) {
    return Aggregator::run(context, Ref<Exchange>(&exchange), index);
  });
}

void read_image(Storage& storage, Size offset, MutableBytes image, Outcome& outcome) {
  Size got = 0;
  outcome.attempt([&] { got = storage.read(offset, image); });
  std::fill(image.begin() + got, image.end(), std::byte{0});
}

}  // namespace weft::io
