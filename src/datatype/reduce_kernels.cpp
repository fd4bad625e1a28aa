// The arithmetic of the predefined operations, on packed values of any alignment.
#include "datatype/operation.hpp"

#include <cmath>
#include <type_traits>

#include "datatype/numbers.hpp"

namespace weft {
namespace {

// Each operation is written once, for both a number and a vector of numbers, so that both give the same bits.
// Vectors are passed by reference, because their calling convention differs between instruction sets.
template <OpId op, bool is_floating, class V>
[[gnu::always_inline]] inline void combine(const V& a, const V& b, V& out) {
  if constexpr (op == OpId::sum || op == OpId::prod) {
    if constexpr (op == OpId::sum)
      out = V(a + b);
    else if constexpr (std::is_integral_v<V>)
      out = V(1U * a * b);  // 1U avoids promotion to int, which could overflow
    else
      out = a * b;
    // If `a` is a NaN, return it. Of two NaNs the hardware keeps the first, but the compiler may swap them.
    if constexpr (is_floating) out = a == a ? out : a;  // NOLINT(misc-redundant-expression)
  }
  if constexpr (op == OpId::min) out = a < b ? a : b;
  if constexpr (op == OpId::max) out = a > b ? a : b;
  if constexpr (op == OpId::land) out = V((a != 0) & (b != 0) & 1);
  if constexpr (op == OpId::lor) out = V(((a != 0) | (b != 0)) & 1);
  if constexpr (op == OpId::lxor) out = V(((a != 0) ^ (b != 0)) & 1);
  if constexpr (op == OpId::band) out = a & b;
  if constexpr (op == OpId::bor) out = a | b;
  if constexpr (op == OpId::bxor) out = a ^ b;
}

template <class T>
constexpr bool is_floating_number = std::is_floating_point_v<T> || std::is_same_v<T, Quad>;

template <OpId op, class T>
[[gnu::always_inline]] inline void reduce_scalars(const std::byte* left, const std::byte* right,
                                                  std::byte* out, Size size) {
  for (Size at = 0; at < size; at += sizeof(T)) {
    const auto a = load_number<T>(left + at), b = load_number<T>(right + at);
    auto result = a;
    combine<op, is_floating_number<T>>(a, b, result);
    store_number<T>(out + at, result);
  }
}

// Each word holds two floats of 16 bits. Taking the lower ones and then the upper ones needs no shuffle.
template <OpId op, class T, class Words>
[[gnu::always_inline]] inline void combine_short_floats(const Words& a, const Words& b, Words& out) {
  typedef float Floats __attribute__((vector_size(sizeof(Words))));
  out = Words();
#pragma GCC unroll 2
  for (int shift = 0; shift <= 16; shift += 16) {
    Floats x, y, result;
    Words bits;
    T::widen(a >> shift, x);
    T::widen(b >> shift, y);
    combine<op, false>(x, y, result);
    T::narrow(result, bits);
    out |= bits << shift;
  }
}

// The compiler makes SSE2 or NEON of a width of 16.
template <OpId op, class T, Size width>
[[gnu::always_inline]] inline void reduce_vectors(const std::byte* left, const std::byte* right,
                                                  std::byte* out, Size size) {
  using Lane = std::conditional_t<is_short_float<T>, std::uint32_t, T>;
  typedef Lane Vector __attribute__((vector_size(width)));
  Size at = 0;
#pragma GCC unroll 2
  for (; at + width <= size; at += width) {
    Vector a, b, result;
    std::memcpy(&a, left + at, width);
    std::memcpy(&b, right + at, width);
    if constexpr (is_short_float<T>)
      combine_short_floats<op, T>(a, b, result);
    else
      combine<op, is_floating_number<T>>(a, b, result);
    std::memcpy(out + at, &result, width);
  }
  reduce_scalars<op, T>(left + at, right + at, out + at, size - at);
}

template <OpId op, class T>
void reduce_baseline(const std::byte* left, const std::byte* right, std::byte* out, Size size) {
  if constexpr (sizeof(T) <= 8)
    reduce_vectors<op, T, 16>(left, right, out, size);
  else
    reduce_scalars<op, T>(left, right, out, size);
}

#ifdef __x86_64__
template <OpId op, class T>
[[gnu::target("avx2")]] void reduce_avx2(const std::byte* left, const std::byte* right, std::byte* out,
                                         Size size) {
  reduce_vectors<op, T, 32>(left, right, out, size);
}
#endif

template <class T>
void multiply_complex(const std::byte* left, const std::byte* right, std::byte* out, Size size) {
  for (Size real = 0, imaginary = sizeof(T); real < size; real += 2 * sizeof(T), imaginary += 2 * sizeof(T)) {
    const auto a = load_number<T>(left + real), b = load_number<T>(left + imaginary);
    const auto c = load_number<T>(right + real), d = load_number<T>(right + imaginary);
    // Which of several NaNs survives depends on how the compiler vectorises, so all become the same one.
    // NOLINTNEXTLINE(misc-redundant-expression)
    const auto canonical = [](auto part) { return part == part ? part : decltype(part)(NAN); };
    store_number<T>(out + real, canonical(a * c - b * d));
    store_number<T>(out + imaginary, canonical(a * d + b * c));
  }
}

template <OpId op, class Value, class Index>
void reduce_pairs(const std::byte* left, const std::byte* right, std::byte* out, Size size) {
  for (Size at = 0; at < size; at += sizeof(Value) + sizeof(Index)) {
    const Value a = load_number<Value>(left + at), b = load_number<Value>(right + at);
    const Index i = load_number<Index>(left + at + sizeof(Value)),
                j = load_number<Index>(right + at + sizeof(Value));
    const bool is_left = a == b ? i < j : op == OpId::minloc ? a < b : a > b;
    store_number<Value>(out + at, is_left ? a : b);
    store_number<Index>(out + at + sizeof(Value), is_left ? i : j);
  }
}

// The kernels of one type, by operation and vector width.
struct KernelRow {
  ReduceKernel kernels[predefined_op_count][2] = {};

  constexpr void set(OpId op, ReduceKernel kernel) {
    kernels[static_cast<int>(op)][0] = kernels[static_cast<int>(op)][1] = kernel;
  }

  template <class T, OpId... ops>
  constexpr void allow() {
    (set(ops, reduce_baseline<ops, T>), ...);
#ifdef __x86_64__
    if constexpr (sizeof(T) <= 8)
      ((kernels[static_cast<int>(ops)][static_cast<int>(VectorWidth::avx2)] = reduce_avx2<ops, T>), ...);
#endif
  }
};

template <TypeId id>
using NumberOf = std::tuple_element_t<static_cast<std::size_t>(facts_of(id).format), NumberTypes>;

// Signed integers are added and multiplied as unsigned ones, which wrap.
template <class T>
using Wrapping = typename std::conditional_t<sizeof(T) == 16, std::type_identity<__uint128_t>,
                                             std::make_unsigned<T>>::type;

template <TypeId id>
constexpr KernelRow kernels_for() {
  using enum OpId;
  using T = NumberOf<id>;
  constexpr TypeFacts facts = facts_of(id);
  constexpr bool is_integer = facts.family == Family::c_integer || facts.family == Family::fortran_integer;
  KernelRow row;
  if constexpr (is_integer) row.allow<Wrapping<T>, sum, prod>();
  if constexpr (is_integer || facts.family == Family::real) row.allow<T, min, max>();
  if constexpr (is_integer || facts.family == Family::byte) row.allow<std::uint8_t, band, bor, bxor>();
  if constexpr (is_integer || facts.family == Family::logical) row.allow<Wrapping<T>, land, lor, lxor>();
  if constexpr (facts.family == Family::real) row.allow<T, sum, prod>();
  if constexpr (facts.family == Family::complex) {
    row.allow<T, sum>();
    row.set(prod, multiply_complex<T>);
  }
  if constexpr (facts.family == Family::pair && facts_of(facts.value).family != Family::complex) {
    row.set(minloc, reduce_pairs<minloc, NumberOf<facts.value>, NumberOf<facts.index>>);
    row.set(maxloc, reduce_pairs<maxloc, NumberOf<facts.value>, NumberOf<facts.index>>);
  }
  return row;
}

// Types with the same arithmetic share a row, which keeps the table that the loader must relocate small.
template <Family family, NumberFormat format>
constexpr TypeId first_type_with() {
  int index = 0;
  while (type_facts[index].family != family || type_facts[index].format != format) ++index;
  return TypeId(index);
}

template <TypeId id>
constexpr KernelRow kernel_row = kernels_for<id>();

constexpr const KernelRow* kernel_rows[] = {
#define WEFT_SCALAR(id, name, family, format, ...) \
  &kernel_row<first_type_with<Family::family, NumberFormat::format>()>,
#define WEFT_PAIR(id, ...) &kernel_row<TypeId::id>,
#include "datatype/predefined.def"
};

}  // namespace

ReduceKernel find_kernel(OpId op, TypeId type, VectorWidth width) {
  return kernel_rows[static_cast<int>(type)]->kernels[static_cast<int>(op)][static_cast<int>(width)];
}

}  // namespace weft
