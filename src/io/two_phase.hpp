// Two-phase I/O. The file is cut into windows of whole blocks, which are assigned round-robin to aggregators:
// the ranks that access the file for all. On Lustre a window is a stripe or a part of one, and the assignment
// starts over with each round of the targets, so that an aggregator keeps to the same targets.
//
// A rank sends an access request, which describes its region, only to the aggregators whose windows it
// touches. The requests are synchronous sends and a reduction follows them, so an aggregator learns that it
// has them all without hearing from the other ranks. From a request, both sides compute the same slice of the
// region for each window, so the data needs no further description.
//
// All ranks go through the windows in increasing order and skip the empty ones. There are no rounds, and the
// lowest unfinished window can always proceed.
#pragma once

#include "io/access.hpp"
#include "io/file_context.hpp"
#include "p2p/transfer.hpp"

namespace weft::io {

using coll::Context;
using coll::Steps;

// One rank's state in one two-phase access.
struct TwoPhaseExchange : Counted {
  // `span` is the distance from the first to the last byte that any rank accesses.
  TwoPhaseExchange(FileContext&, Access&, const Hints&, Size span, int tags);

  int aggregator_of(Size window) const {
    return static_cast<int>(window / windows_per_stripe % stripes_per_round % aggregators->size());
  }
  // The aggregator's first window after `window`, which is another's.
  Size next_window_of(int aggregator, Size window) const;
  int rank_of(int aggregator) const { return *file->team->group->rank_of(aggregators->at(aggregator)); }
  Size window_at(const FileRegion& region, Size position) const {
    return region.offset_of(position) / window_size;
  }
  FileRegion::Slice slice_in(Size window, const FileRegion& region, Size from) const {
    return region.slice_until(from, (window + 1) * window_size);
  }

  RequestPtr send(int rank, int tag, const Buffer&, SendMode = SendMode::standard) const;
  RequestPtr receive(int rank, int tag, const Buffer&) const;

  const Ref<FileContext> file;
  const Ref<Access> access;
  const Ref<const Group> aggregators;
  const Size window_size;
  const Size windows_per_stripe, stripes_per_round;  // without striping, 1 and the number of aggregators
  const Size image_size;                             // the most of one window that any rank accesses
  const int request_tag, description_tag, data_tag;
  // True if a rank had failed by the time all requests were in. No data moves then.
  bool is_cancelled = false;
};

// The arguments of a FileRegion. The serialised tile follows in a second message, unless it is MPI_BYTE.
struct AccessRequest {
  Size rank = no_process;  // an aggregator sends itself no_process when all requests are in
  Size displacement = 0, skip = 0, size = 0;
  Size description_size = 0;
};

// Errors of the file system go to the access's DeferredError.
Steps exchange_in_two_phases(Context, TwoPhaseExchange*);
// Starts aggregator `index`, which runs concurrently with the same rank's exchange_in_two_phases.
RequestPtr start_aggregating(TwoPhaseExchange&, int index);

// Reads into `image`, and zeroes the part that cannot be read, so that no stale memory goes to other ranks.
void read_image(Storage&, Size offset, MutableBytes image, DeferredError&);

}  // namespace weft::io
