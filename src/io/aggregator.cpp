// An aggregator's part of two-phase I/O: it reads or writes its windows of the file for the other ranks.
// The receives of a window are posted before the previous one is written, and the sends of a window go on
// while the next is read.
#include <bit>
#include <map>

#include "datatype/constructors.hpp"
#include "io/two_phase.hpp"

namespace weft::io {
namespace {

// A bitmap of the bytes that ranks have sent for an aggregator's window. A count of bytes could not find the
// holes, since ranks may write the same bytes, and writing a hole would destroy data outside every view.
class Coverage {
 public:
  void reset(Size size) {
    size_ = size;
    words_.assign(divide_up(size, 64), 0);
  }

  void mark(Size first, Size length) {
    assert(first >= 0 && length > 0 && first + length <= size_);
    const std::size_t last = first + length - 1, word = std::size_t(first) / 64;
    const std::uint64_t head = all << (first & 63), tail = all >> (63 - last % 64);
    if (word == last / 64) {
      words_[word] |= head & tail;
    } else {
      words_[word] |= head;
      std::fill(&words_[word + 1], &words_[last / 64], all);
      words_[last / 64] |= tail;
    }
  }

  template <class Visit>
  void for_each_run(const Visit& visit) const {
    for (Size first = next(0, 0); first < size_;) {
      const Size end = next(first, all);
      visit(first, end - first);
      first = next(end, 0);
    }
  }

 private:
  static constexpr std::uint64_t all = ~std::uint64_t{0};

  // The index of the first bit, from `from` on, that differs from the bits of `unlike`; `size_` if none does.
  Size next(Size from, std::uint64_t unlike) const {
    std::uint64_t mask = all << (from & 63);
    for (std::size_t word = from / 64; word < words_.size(); ++word, mask = all)
      if (const std::uint64_t found = (words_[word] ^ unlike) & mask)
        return Size(word) * 64 + std::countr_zero(found);
    return size_;
  }

  std::vector<std::uint64_t> words_;
  Size size_ = 0;
};

class Aggregator {
 public:
  Aggregator(const TwoPhaseExchange& exchange, int index) : exchange_(exchange), index_(index) {}

  static Steps run(Context context, Ref<TwoPhaseExchange> exchange, int index);

 private:
  struct PeerAccess {
    int rank;
    FileRegion region;
    FileRegion::Slice slice = {};  // the part of `region` in the window under which this is queued
  };

  // The coroutines are static, because their frames are allocated through their first parameter.
  static Steps collect_requests(Context, Aggregator*);
  static Steps write_window(Context, Aggregator*, std::span<const PeerAccess>);
  static Steps read_window(Context, Aggregator*, std::span<const PeerAccess>);

  void enqueue(PeerAccess peer, Size from);
  void find_bounds(std::span<const PeerAccess>);
  std::byte* packed_slice(const PeerAccess&, Size& staged) const;
  void unpack_batch(std::span<const PeerAccess> batch);
  static bool uses_image(std::span<const PeerAccess>);
  bool try_swap_images(Context);
  void write_received_window();

  const TwoPhaseExchange& exchange_;
  const int index_;
  std::map<Size, std::vector<PeerAccess>> waiting_;  // by window

  // `image_` holds the current window's bytes from offset `first_` to `end_`. A slice that is one run is sent
  // or received in place there, and any other goes through `staging_`.
  std::byte* image_ = nullptr;
  std::byte* staging_ = nullptr;
  Size first_ = 0, end_ = 0;
  std::byte* spare_image_ = nullptr;  // for when transfers in place overlap the file access of another window
  bool is_sending_from_image_ = false;

  // The window that has been received and not yet written.
  Bytes received_;
  Size received_first_ = 0;
  Coverage coverage_;
};

// Queues `peer` under the next window of this aggregator that its region touches, from position `from` on.
void Aggregator::enqueue(PeerAccess peer, Size from) {
  while (from < peer.region.size()) {
    const Size window = exchange_.window_at(peer.region, from);
    if (exchange_.aggregator_of(window) == index_) {
      peer.slice = exchange_.slice_in(window, peer.region, from);
      waiting_[window].push_back(std::move(peer));
      return;
    }
    from = peer.region.size_before(exchange_.next_window_of(index_, window) * exchange_.window_size);
  }
}

Steps Aggregator::collect_requests(Context context, Aggregator* self) {
  const TwoPhaseExchange& exchange = self->exchange_;
  AccessRequest request;
  std::vector<std::byte> description;
  for (;;) {
    context.include(exchange.receive(any_source, exchange.request_tag, Buffer::of(request)));
    co_await context.finish();
    if (request.rank == no_process) co_return;
    const auto rank = static_cast<int>(request.rank);
    description.resize(request.description_size);
    if (!description.empty())
      context.include(exchange.receive(rank, exchange.description_tag,
                                       Buffer::of_bytes(description.data(), request.description_size)));
    co_await context.finish();
    const TypeRef tile = description.empty() ? TypeRef(&Datatype::byte()) : deserialise(description);
    self->enqueue({rank, FileRegion(*tile, request.displacement, request.skip, request.size)}, 0);
  }
}

void Aggregator::find_bounds(std::span<const PeerAccess> peers) {
  first_ = INT64_MAX;
  end_ = 0;
  for (const PeerAccess& peer : peers) {
    first_ = std::min(first_, peer.region.offset_of(peer.slice.from));
    end_ = std::max(end_, peer.region.end_of(peer.slice));
  }
  assert(end_ - first_ <= exchange_.image_size);
}

// Where to send or receive the peer's slice; null if `staging_`, of which `staged` bytes are used, is full.
std::byte* Aggregator::packed_slice(const PeerAccess& peer, Size& staged) const {
  if (peer.region.is_one_run(peer.slice)) return image_ + (peer.region.offset_of(peer.slice.from) - first_);
  if (staged + peer.slice.size > exchange_.image_size) return nullptr;
  return staging_ + std::exchange(staged, staged + peer.slice.size);
}

bool Aggregator::uses_image(std::span<const PeerAccess> peers) {
  return std::ranges::any_of(peers,
                             [](const PeerAccess& peer) { return peer.region.is_one_run(peer.slice); });
}

// A lack of memory here costs only the overlap.
bool Aggregator::try_swap_images(Context context) {
  if (!spare_image_)
    DeferredError().attempt([&] { spare_image_ = context.table<std::byte>(exchange_.image_size); });
  if (spare_image_) std::swap(image_, spare_image_);
  return spare_image_ != nullptr;
}

Steps Aggregator::write_window(Context context, Aggregator* self, std::span<const PeerAccess> peers) {
  const TwoPhaseExchange& exchange = self->exchange_;
  if (!self->received_.empty() && uses_image(peers) && !self->try_swap_images(context))
    self->write_received_window();
  for (bool is_first_batch = true; !peers.empty(); is_first_batch = false) {
    std::size_t batch = 0;
    for (Size staged = 0; batch < peers.size(); ++batch) {
      const PeerAccess& peer = peers[batch];
      std::byte* packed = self->packed_slice(peer, staged);
      if (!packed) break;
      context.include(
          exchange.receive(peer.rank, exchange.data_tag, Buffer::of_bytes(packed, peer.slice.size)));
      co_await context.await_window();
    }
    if (is_first_batch) {
      // The poll answers the senders' requests to send, so that their data moves during the write.
      exchange.file->endpoint.progress.poll_transports();
      self->write_received_window();
      self->coverage_.reset(self->end_ - self->first_);
    }
    co_await context.finish();
    self->unpack_batch(peers.first(batch));
    assert(batch > 0);
    peers = peers.subspan(batch);
  }
  self->received_ = bytes_at(self->image_, self->end_ - self->first_);
  self->received_first_ = self->first_;
}

void Aggregator::unpack_batch(std::span<const PeerAccess> batch) {
  Size staged = 0;
  for (const PeerAccess& peer : batch) {
    if (!peer.region.is_one_run(peer.slice))
      peer.region.scatter(peer.slice, packed_slice(peer, staged), image_, first_);
    peer.region.for_each_run(peer.slice,
                             [&](Size offset, Size length) { coverage_.mark(offset - first_, length); });
  }
}

// Only the runs that ranks sent are written, so concurrent writes to the holes between them survive.
void Aggregator::write_received_window() {
  const Bytes image = std::exchange(received_, {});
  if (image.empty()) return;
  Storage& storage = exchange_.file->storage;
  const Size first = received_first_, span = std::ssize(image);
  Size runs = 0, bytes = 0;
  coverage_.for_each_run([&](Size, Size length) {
    ++runs;
    bytes += length;
  });
  const auto store = [&](std::byte* to) {
    coverage_.for_each_run([&](Size at, Size length) { std::memcpy(to + at, &image[at], length); });
  };
  exchange_.access->deferred.attempt([&] {
    if (runs == 1) return storage.write(first, image);
    if (are_dense(runs, bytes, span) && storage.prepare_mapping(first + span, image.back()) &&
        storage.try_write_mapped(first, first + span, runs, image.back(), store))
      return;
    coverage_.for_each_run(
        [&](Size at, Size length) { storage.write(first + at, image.subspan(at, length)); });
  });
}

Steps Aggregator::read_window(Context context, Aggregator* self, std::span<const PeerAccess> peers) {
  const TwoPhaseExchange& exchange = self->exchange_;
  if (self->is_sending_from_image_ && !self->try_swap_images(context)) co_await context.finish();
  read_image(exchange.file->storage, self->first_, mutable_bytes_at(self->image_, self->end_ - self->first_),
             exchange.access->deferred);
  co_await context.finish();
  self->is_sending_from_image_ = uses_image(peers);
  Size staged = 0;
  for (const PeerAccess& peer : peers) {
    std::byte* packed = self->packed_slice(peer, staged);
    if (!packed) {
      co_await context.finish();
      staged = 0;
      packed = self->packed_slice(peer, staged);
    }
    if (!peer.region.is_one_run(peer.slice))
      peer.region.gather(peer.slice, self->image_, self->first_, packed);
    context.include(exchange.send(peer.rank, exchange.data_tag, Buffer::of_bytes(packed, peer.slice.size)));
    co_await context.await_window();
  }
}

Steps Aggregator::run(Context context, Ref<TwoPhaseExchange> exchange, int index) {
  Aggregator self(*exchange, index);
  exchange->access->deferred.attempt([&] {
    self.image_ = context.table<std::byte>(exchange->image_size);
    self.staging_ = context.table<std::byte>(exchange->image_size);
    if (exchange->access->is_write()) self.coverage_.reset(exchange->image_size);
  });
  co_await collect_requests(context, &self);
  if (exchange->is_cancelled) co_return;
  while (!self.waiting_.empty()) {
    std::vector<PeerAccess> peers = std::move(self.waiting_.begin()->second);
    self.waiting_.erase(self.waiting_.begin());
    std::ranges::sort(peers, {}, &PeerAccess::rank);
    self.find_bounds(peers);
    if (exchange->access->is_write())
      co_await write_window(context, &self, peers);
    else
      co_await read_window(context, &self, peers);
    for (const PeerAccess& peer : peers) self.enqueue(peer, peer.slice.from + peer.slice.size);
  }
  self.write_received_window();
  co_await context.finish();
}

}  // namespace

RequestPtr start_aggregating(TwoPhaseExchange& exchange, int index) {
  return coll::start_composite(*exchange.file->self_team, /*calls_user_code=*/false, [&](Context context) {
    return Aggregator::run(context, Ref<TwoPhaseExchange>(&exchange), index);
  });
}

void read_image(Storage& storage, Size offset, MutableBytes image, DeferredError& deferred) {
  Size got = 0;
  deferred.attempt([&] { got = storage.read(offset, image); });
  std::fill(image.begin() + got, image.end(), std::byte{0});
}

}  // namespace weft::io
