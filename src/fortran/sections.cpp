#include "fortran/sections.hpp"

#include "fortran/refusal.hpp"

namespace weft::fortran {
namespace {

[[noreturn]] void refuse(Sections::Dummy dummy, const char* why) {
  throw Refusal{MPI_ERR_BUFFER, dummy.name + std::string(" is an array section with gaps, ") + why};
}

}  // namespace

struct Sections::Temporaries {
  std::vector<MPI_Datatype> types;
  PendingCopies pending;
};

Sections::Temporaries& Sections::temporaries() {
  return *(temporaries_ ? temporaries_ : temporaries_ = new Temporaries);
}

Sections::Data Sections::describe(const ArrayDescriptor& array, Dummy dummy, MPI_Count count,
                                  int fortran_type, bool may_copy) {
  const auto type = widen<MPI_Datatype>(fortran_type);
  const Data given{as_buffer(array.base), count, type};
  if (is_contiguous(array) || count <= 0 || type == MPI_DATATYPE_NULL) [[likely]]
    return given;

  MPI_Count lower = 0, extent = 0, first = 0, width = 0, last_start = 0;
  if (PMPI_Type_get_extent_c(type, &lower, &extent) != MPI_SUCCESS) return given;
  PMPI_Type_get_true_extent_c(type, &first, &width);
  const Shape shape(array);
  if (first < 0 || __builtin_mul_overflow(count - 1, extent, &last_start) || last_start < -first ||
      std::max<MPI_Count>(last_start, 0) > shape.bytes() - first - width)
    refuse(dummy, "and the count and the datatype reach beyond it");
  if (extent > 0 && first + width <= extent && shape.run() % extent == 0 && width > 0)
    return {array.base, 1, temporaries().types.emplace_back(shape.describe(count, type, extent))};
  if (may_copy) return {gather(array, dummy), count, type};
  refuse(dummy, "and an item of the datatype straddles a gap, which this call cannot handle");
}

// A receive buffer is copied in too, because the call may leave parts of it unchanged.
void* Sections::gather(const ArrayDescriptor& array, Dummy dummy) {
  if (is_contiguous(array)) [[likely]]
    return as_buffer(array.base);
  SectionCopy copy{Shape(array), nullptr, dummy.is_written};
  copy.bytes.reset(new std::byte[copy.shape.bytes()]);
  copy.fill();
  return temporaries().pending.add(std::move(copy));
}

void* Sections::whole(const ArrayDescriptor& array, Dummy dummy) {
  if (!is_contiguous(array)) refuse(dummy, "but must be contiguous");
  return as_buffer(array.base);
}

void Sections::attach_copies(int code, const int* request, bool is_persistent) {
  if (temporaries_ && !temporaries_->pending.empty() && code == MPI_SUCCESS)
    temporaries_->pending.attach_to(*request, is_persistent);
}

void Sections::finish() {
  temporaries_->pending.write_back();
  for (MPI_Datatype& type : temporaries_->types) PMPI_Type_free(&type);
  delete temporaries_;
}

}  // namespace weft::fortran
