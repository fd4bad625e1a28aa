// The arithmetic of the predefined operations, on packed values of any alignment.
#pragma once

#include "base/types.hpp"
#include "datatype/operation.hpp"
#include "datatype/predefined.hpp"

namespace weft {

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
