#include "fortran/shape.hpp"

#include <cstring>

namespace weft::fortran {

// An assumed-size array has no positive length in its last dimension, and so counts as contiguous.
bool is_contiguous(const ArrayDescriptor& array) {
  bool has_gaps = false;
  MPI_Count bytes = array.element_size();
  for (int i = 0; i < array.rank(); ++i) {
    const MPI_Count length = array.length(i);
    if (length <= 0) return true;
    has_gaps |= length > 1 && array.byte_stride(i) != bytes;
    bytes *= length;
  }
  return !has_gaps || bytes == 0;
}

Shape::Shape(const ArrayDescriptor& array)
    : base_(static_cast<std::byte*>(array.base)), run_(array.element_size()) {
  for (int i = 0; i < array.rank(); ++i) {
    const Dimension next{array.length(i), array.byte_stride(i)};
    if (dimensions_.empty() && next.stride == run_)
      run_ *= next.length;
    else if (next.length > 1)
      dimensions_.push_back(next);
  }
}

MPI_Count Shape::bytes() const {
  MPI_Count bytes = run_;
  for (const Dimension& dimension : dimensions_) bytes *= dimension.length;
  return bytes;
}

template <class Visit>
void Shape::each_run(std::size_t rank, std::byte* start, Visit& visit) const {
  if (rank == 0) return visit(start);
  const Dimension outer = dimensions_[rank - 1];
  for (MPI_Count i = 0; i < outer.length; ++i) each_run(rank - 1, start + i * outer.stride, visit);
}

void Shape::gather(std::byte* to) const {
  auto copy = [&](const std::byte* run) { to = std::copy_n(run, run_, to); };
  each_run(dimensions_.size(), base_, copy);
}

void Shape::scatter(const std::byte* from) const {
  auto copy = [&](std::byte* run) {
    std::memcpy(run, from, run_);
    from += run_;
  };
  each_run(dimensions_.size(), base_, copy);
}

// `count` may end in the middle of any dimension. The type is then some whole slices of the outermost
// dimension, some of the next, and so on.
MPI_Datatype Shape::describe(MPI_Count count, MPI_Datatype type, MPI_Count extent) const {
  struct Level {
    MPI_Datatype slice;
    MPI_Count items, stride;
  };
  std::vector<MPI_Datatype> made;
  const auto repeat = [&](const Level& level, MPI_Count times) {
    PMPI_Type_create_hvector_c(times, 1, level.stride, level.slice, &made.emplace_back(MPI_DATATYPE_NULL));
    return made.back();
  };

  std::vector<Level> levels{{type, 1, extent}};
  MPI_Count length = run_ / extent;
  for (const Dimension& dimension : dimensions_) {
    const Level inner = levels.back();
    levels.push_back({repeat(inner, length), inner.items * length, dimension.stride});
    length = dimension.length;
  }

  std::vector<MPI_Datatype> pieces;
  std::vector<MPI_Count> offsets;
  MPI_Count offset = 0;
  for (auto level = levels.rbegin(); count > 0; ++level) {
    const MPI_Count slices = count / level->items;
    if (slices == 0) continue;
    pieces.push_back(repeat(*level, slices));
    offsets.push_back(offset);
    offset += slices * level->stride;
    count %= level->items;
  }

  MPI_Datatype whole = MPI_DATATYPE_NULL;
  const std::vector<MPI_Count> ones(pieces.size(), 1);
  PMPI_Type_create_struct_c(std::ssize(pieces), ones.data(), offsets.data(), pieces.data(), &whole);
  PMPI_Type_commit(&whole);
  for (MPI_Datatype& each : made) PMPI_Type_free(&each);
  return whole;
}

}  // namespace weft::fortran
