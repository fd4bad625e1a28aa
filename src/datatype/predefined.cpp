#include "datatype/predefined.hpp"

#include <algorithm>

#include "datatype/datatype.hpp"
#include "datatype/numbers.hpp"

namespace weft {
namespace {

constexpr Size scalar_size(TypeId id) {
  const TypeFacts& facts = facts_of(id);
  return size_of(facts.format) * (facts.family == Family::complex ? 2 : 1);
}

constexpr Size scalar_alignment(TypeId id) { return std::max<Size>(1, size_of(facts_of(id).format)); }

// The members and the layout of a pair type such as MPI_DOUBLE_INT.
template <TypeId id>
struct PairData {
  static constexpr TypeId value = facts_of(id).value, index = facts_of(id).index;
  static constexpr Size value_size = scalar_size(value);
  static constexpr Parts::Position positions[] = {
      {0, value_size}, {round_up(value_size, scalar_alignment(index)), value_size + scalar_size(index)}};
  static constexpr Parts parts{positions};
  static constexpr Datatype::Member members[] = {{1, &predefined_types[static_cast<int>(value)].type},
                                                 {1, &predefined_types[static_cast<int>(index)].type}};
};

struct PairShape {
  const Parts* parts = nullptr;
  std::span<const Datatype::Member> members = {};
};

constexpr PairShape pair_shapes[] = {
#define WEFT_SCALAR(...) {},
#define WEFT_PAIR(id, ...) {&PairData<TypeId::id>::parts, PairData<TypeId::id>::members},
#include "datatype/predefined.def"
};

}  // namespace

constexpr Datatype::Datatype(TypeId id) : Counted(Immortal{}), is_committed_(true), id_(id), basic_(this) {
  const TypeFacts& facts = facts_of(id);
  if (facts.family == Family::pair) {
    const PairShape& shape = pair_shapes[static_cast<int>(id)];
    size_ = shape.parts->positions[1].end;
    true_extent_ = shape.parts->positions[1].offset + scalar_size(facts.index);
    alignment_ = std::max(scalar_alignment(facts.value), scalar_alignment(facts.index));
    external32_size_ = facts_of(facts.value).external_size + facts_of(facts.index).external_size;
    elements_ = 2;
    members_ = shape.members;
    if (true_extent_ != size_) layout_.parts = shape.parts;
  } else if (facts.family != Family::marker) {
    size_ = true_extent_ = scalar_size(id);
    alignment_ = scalar_alignment(id);
    external32_size_ = facts.external_size;
    elements_ = 1;
  }
  layout_.length = size_;
  extent_ = round_up(true_extent_, alignment_);
  is_contiguous_ = true_extent_ == size_;
  is_dense_ = extent_ == size_;
  has_lower_marker_ = id == TypeId::mpi_lb;
  has_upper_marker_ = id == TypeId::mpi_ub;
}

constexpr PredefinedType::PredefinedType(TypeId id) : type(id) {}

constinit const PredefinedType predefined_types[] = {
#define WEFT_SCALAR(id, ...) {TypeId::id},
#define WEFT_PAIR(id, ...) {TypeId::id},
#include "datatype/predefined.def"
};

}  // namespace weft
