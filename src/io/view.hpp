// A file view: which bytes of a file a rank sees, and the etype in which it counts them.
#pragma once

#include <vector>

#include "io/region.hpp"
#include "io/representation.hpp"

namespace weft::io {

// A pending access holds a reference to its view. Offsets here count etypes, as MPI's do.
class FileView : public Counted {
 public:
  // Fails if the standard forbids the types; overlaps are allowed only in a file that is read-only.
  FileView(Size start, const Datatype& elementary, const Datatype& pattern, RepresentationRef stored_as,
           bool is_writable);

  // Fails unless `stored_bytes` is a whole number of etypes.
  Size etypes_in(Size stored_bytes) const;
  FileRegion region(Size offset, Size stored_bytes) const;
  Size byte_offset(Size offset) const;
  // The first offset at which a file of this size has no data.
  Size end_offset(Size file_size) const;

  // True if the region's file offsets increase with its positions.
  bool is_monotonic_in(const FileRegion&) const;
  // Estimates the number of runs in the region.
  Size runs_in(const FileRegion&) const;
  // The filetype as stored, serialised for an aggregator.
  Bytes description() const;

  const Size displacement;
  const TypeRef etype, filetype;
  const RepresentationRef representation;

 private:
  TypeRef tile_;  // the filetype as it is stored
  Size etype_size_;
  Size runs_per_tile_ = 0;
  bool tile_overlaps_itself_ = false;
  mutable std::vector<std::byte> description_;
};

}  // namespace weft::io
