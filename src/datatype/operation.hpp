// Reduction operations. A result depends only on the operands and their order: never on alignment, on
// how a buffer was segmented, or on which kernel this CPU runs.
#pragma once

#include "datatype/buffer.hpp"

namespace weft {

// clang-format off
enum class OpId : std::uint8_t {
  sum, prod, min, max, land, lor, lxor, band, bor, bxor, minloc, maxloc, replace, no_op, user,
};
// clang-format on

inline constexpr int predefined_op_count = static_cast<int>(OpId::user);

const char* name_of(OpId);

class Operation : public Counted {
 public:
  virtual ~Operation() = default;

  static const Operation& predefined(OpId);

  OpId id() const { return id_; }
  bool is_predefined() const { return id_ != OpId::user; }
  bool is_commutative() const { return is_commutative_; }
  const char* name() const { return name_of(id_); }

  // A predefined operation also accepts derived types that are made of one type that it accepts.
  bool accepts(const Datatype&) const;
  // Throws ErrorClass::op unless accepts() is true. apply() and accumulate() assume that it is.
  void check(const Datatype&) const;

  // out = left op right, for buffers of one count and datatype. `out` may be the same buffer as an operand,
  // but must not overlap one otherwise.
  void apply(const Buffer& left, const Buffer& right, const Buffer& out) const;

  // For one-sided calls, with predefined operations only: combines `size` bytes at `packed` into the packed
  // bytes of `target`, from `offset` on. Both numbers are multiples of the size of the target's basic type.
  void accumulate(const std::byte* packed, const Buffer& target, Size offset, Size size) const;

 protected:
  // api/ derives the user's operations from this class, and drops the process lock in call().
  explicit Operation(bool is_commutative) : id_(OpId::user), is_commutative_(is_commutative) {}
  virtual void call(const void* /*in*/, void* /*inout*/, Size /*count*/, const Datatype&) const {}

 private:
  friend union PredefinedOperation;
  explicit constexpr Operation(OpId);

  void apply_user(const Buffer& left, const Buffer& right, const Buffer& out) const;

  OpId id_;
  bool is_commutative_;
};

using OperationRef = Ref<const Operation>;

// out = left op right over `size` bytes. `out` may equal either operand.
using ReduceKernel = void (*)(const std::byte* left, const std::byte* right, std::byte* out, Size size);

enum class VectorWidth { baseline, avx2 };

inline VectorWidth widest_vectors() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return VectorWidth::avx2;
#endif
  return VectorWidth::baseline;
}

// Null if the operation is not defined for the type, and for MPI_REPLACE, MPI_NO_OP and users' operations.
ReduceKernel find_kernel(OpId, TypeId, VectorWidth = widest_vectors());

}  // namespace weft
