// Two-phase I/O. The file is cut into windows of whole blocks, which are dealt round the aggregators.
//
// A rank sends a claim, which describes its region, only to the aggregators whose windows it touches. The
// claims are synchronous sends and a reduction follows them, so an aggregator learns that it has them all
// without hearing from the ranks that want nothing of it. From a claim both sides work out the same slice
// for each window, and the data needs no further description.
//
// Everyone goes through the windows in rising order and skips those that are empty. There are no rounds,
// and the lowest unfinished window can always go on.
#pragma once

#include "coll/context.hpp"
#include "io/access.hpp"
#include "io/crew.hpp"
#include "p2p/transfer.hpp"

namespace weft::io {

// One rank's view of one exchange.
struct Exchange : Counted {
  // `span` is that of all ranks' regions together.
  Exchange(Crew&, Access&, const Hints&, Size span, int tags);

  int aggregator_of(Size window) const { return static_cast<int>(window % aggregators->size()); }
  int rank_of(int aggregator) const { return *crew->team->group->rank_of(aggregators->at(aggregator)); }
  Size window_at(const Region& region, Size position) const {
    return region.offset_of(position) / window_size;
  }
  Region::Slice slice_in(Size window, const Region& region, Size from) const {
    return region.slice_until(from, (window + 1) * window_size);
  }

  RequestPtr send(int rank, int tag, const Buffer&, SendMode = SendMode::standard) const;
  RequestPtr receive(int rank, int tag, const Buffer&) const;

  const Ref<Crew> crew;
  const Ref<Access> access;
  const Ref<const Group> aggregators;
  const Size window_size;
  const Size image_size;  // the most of one window that any rank accesses
  const int claim_tag, description_tag, data_tag;
  // Set with the last claim, if any rank has failed so far. No data moves then.
  bool is_called_off = false;
};

// The arguments of a Region. The tile follows in a message of its own, unless it is MPI_BYTE.
struct Claim {
  Size rank = no_process;  // which an aggregator sends itself when all claims are in
  Size displacement = 0, skip = 0, size = 0;
  Size description_size = 0;
};

// Failures of the file go to the access's outcome.
coll::Steps exchange_in_two_phases(coll::Context, Exchange*);
// An aggregator's part, which runs beside its own.
RequestPtr start_aggregating(Exchange&, int index);

// Fills with zeros what cannot be read, so that no stale memory goes to other ranks.
void read_image(Storage&, Size offset, MutableBytes image, Outcome&);

}  // namespace weft::io
