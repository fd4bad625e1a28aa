// Streams and events, which decide when a queued copy is done.
#include <algorithm>

#include "double.hpp"

namespace cuda_double {
namespace {

// The legacy stream and the blocking streams of a context wait for each other's earlier work.
bool waits_for(const Stream& one, const Stream& other) {
  return one.context == other.context && one.type != other.type && one.type != Stream::non_blocking &&
         other.type != Stream::non_blocking;
}

void run_own_work(Stream& stream, Id end);

void run_awaited_work(const Stream& stream, Id end) {
  for (auto& [id, other] : driver().streams)
    if (waits_for(stream, other)) run_own_work(other, end);
}

void run_own_work(Stream& stream, Id end) {
  for (; stream.has_work_before(end); stream.work.pop_front()) {
    run_awaited_work(stream, stream.work.front().id);
    complete(stream.work.front(), *stream.context);
  }
}

void run_until(Stream& stream, Id end) {
  run_own_work(stream, end);
  run_awaited_work(stream, end);
  stream.queries_left = 0;
}

// Pending work takes two to five queries.
CUresult query(Stream& stream, Id end) {
  const auto holds_it_up = [&](const auto& entry) {
    return (&entry.second == &stream || waits_for(stream, entry.second)) && entry.second.has_work_before(end);
  };
  if (std::ranges::none_of(driver().streams, holds_it_up)) return CUDA_SUCCESS;
  if (stream.queries_left == 0) stream.queries_left = 2 + static_cast<int>(driver().random() % 4);
  if (--stream.queries_left > 0) return CUDA_ERROR_NOT_READY;
  run_until(stream, end);
  return CUDA_SUCCESS;
}

Id id_of(CUstream handle, const Context& current) {
  return !handle || handle == CU_STREAM_LEGACY ? current.legacy_stream : reinterpret_cast<Id>(handle);
}

// With no `current`, the event may be of any context.
Event& event_of(CUevent handle, const Context* current) {
  const auto found = driver().events.find(reinterpret_cast<Id>(handle));
  require(found != driver().events.end(), "the event or its context has been destroyed, or never existed");
  require(!current || found->second.context == current, "the event is not of the current context");
  return found->second;
}

}  // namespace

Id add_stream(Context& context, Stream::Type type) {
  const Id id = next_id();
  Stream& stream = driver().streams[id];
  stream.context = &context;
  stream.type = type;
  return id;
}

Stream& stream_of(CUstream handle, const Context& current) {
  const auto found = driver().streams.find(id_of(handle, current));
  require(found != driver().streams.end() && !found->second.is_destroyed,
          "the stream or its context has been destroyed, or never existed");
  require(found->second.context == &current, "the stream is not of the current context");
  return found->second;
}

void synchronize(Stream& stream) { run_until(stream, next_id()); }

void synchronize(const Context& context) {
  for (auto& [id, stream] : driver().streams)
    if (stream.context == &context) synchronize(stream);
}

void synchronize_legacy_streams() {
  for (auto& [id, stream] : driver().streams)
    if (stream.type == Stream::legacy) synchronize(stream);
}

bool is_in_use(const Allocation& allocation) {
  for (const auto& [id, stream] : driver().streams)
    for (const Copy& copy : stream.work)
      if (copy.to.touches(allocation) || copy.from.touches(allocation)) return true;
  return false;
}

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  ENTER_CONTEXT();
  if (flags > CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  *stream = reinterpret_cast<CUstream>(add_stream(context, flags ? Stream::non_blocking : Stream::blocking));
  return CUDA_SUCCESS;
}

// Priorities have no effect on copies.
CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int) {
  return cuStreamCreate(stream, flags);
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  ENTER_CONTEXT();
  Stream& destroyed = stream_of(stream, context);
  require(destroyed.type != Stream::legacy, "the legacy stream cannot be destroyed");
  destroyed.is_destroyed = true;
  if (destroyed.work.empty()) driver().streams.erase(id_of(stream, context));
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER_CONTEXT();
  synchronize(stream_of(stream, context));
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  ENTER_CONTEXT();
  return query(stream_of(stream, context), next_id());
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  ENTER_CONTEXT();
  if (flags > (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)) return CUDA_ERROR_INVALID_VALUE;
  const Id id = next_id();
  driver().events[id] = {&context};
  *event = reinterpret_cast<CUevent>(id);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER_CONTEXT();
  stream_of(stream, context);
  event_of(event, &context) = {&context, id_of(stream, context), next_id()};
  return CUDA_SUCCESS;
}

// Unlike its neighbours it is not documented to return CUDA_ERROR_INVALID_CONTEXT, so it needs no context.
CUresult cuEventQuery(CUevent event) {
  ENTER();
  const Event& queried = event_of(event, nullptr);
  if (queried.context->has_failed) return CUDA_ERROR_ILLEGAL_ADDRESS;
  const auto stream = driver().streams.find(queried.stream);
  return stream == driver().streams.end() ? CUDA_SUCCESS : query(stream->second, queried.end);
}

CUresult cuEventDestroy_v2(CUevent event) {
  ENTER_CONTEXT();
  event_of(event, &context);
  driver().events.erase(reinterpret_cast<Id>(event));
  return CUDA_SUCCESS;
}
