#include <gtest/gtest.h>

#include <cmath>
#include <complex>
#include <cstring>
#include <random>
#include <vector>

#include "base/error.hpp"
#include "datatype/constructors.hpp"
#include "datatype/numbers.hpp"
#include "datatype/operation.hpp"

namespace weft {
namespace {

using enum TypeId;

template <class T>
T reduced(OpId op, TypeId id, T left, T right) {
  // Long enough for vectors and a tail.
  std::vector<T> in(67, left), inout(67, right);
  const Datatype& type = Datatype::predefined(id);
  const Buffer result{inout.data(), 67, &type};
  Operation::predefined(op).check(type);
  Operation::predefined(op).apply({in.data(), 67, &type}, result, result);
  EXPECT_TRUE(inout.front() == inout.back());
  return inout.front();
}

TEST(Operations, ComputeWhatTheyAreCalled) {
  EXPECT_EQ(reduced(OpId::sum, mpi_int, INT32_MAX, 1), INT32_MIN);
  EXPECT_EQ(reduced<std::uint16_t>(OpId::prod, mpi_uint16_t, 65535, 65535), 1);
  EXPECT_EQ(reduced<std::int8_t>(OpId::min, mpi_int8_t, -3, 2), -3);
  EXPECT_EQ(reduced<std::uint64_t>(OpId::max, mpi_uint64_t, UINT64_MAX, 2), UINT64_MAX);
  EXPECT_EQ(reduced(OpId::land, mpi_long, 4L, 8L), 1);
  EXPECT_EQ(reduced(OpId::lor, mpi_logical, 0, 8), 1);
  EXPECT_EQ(reduced(OpId::lxor, mpi_int, 4, 8), 0);
  EXPECT_EQ(reduced(OpId::band, mpi_int, 6, 12), 4);
  EXPECT_EQ(reduced(OpId::bor, mpi_int, 6, 12), 14);
  EXPECT_EQ(reduced(OpId::bxor, mpi_int, 6, 12), 10);
  EXPECT_EQ(reduced(OpId::replace, mpi_int, 6, 12), 6);
  EXPECT_EQ(reduced(OpId::no_op, mpi_int, 6, 12), 12);
  EXPECT_EQ(reduced(OpId::sum, mpi_double, 1.5, 2.25), 3.75);
  EXPECT_TRUE(reduced(OpId::prod, mpi_long_double, 1.5L, 3.0L) == 4.5L);
  EXPECT_TRUE(reduced<Quad>(OpId::sum, mpi_real16, 1, 0x1p-100) - 1 == 0x1p-100);
  EXPECT_EQ(reduced<std::uint16_t>(OpId::sum, mpi_real2, 0x3c00, 0x4000), 0x4200);
  using Complex = std::complex<float>;
  EXPECT_TRUE(reduced<Complex>(OpId::prod, mpi_complex, {1, 2}, {3, 4}) == Complex(-5, 10));
  using Located = std::pair<short, int>;
  EXPECT_TRUE(reduced<Located>(OpId::minloc, mpi_short_int, {1, 9}, {2, 3}) == Located(1, 9));
  EXPECT_TRUE(reduced<Located>(OpId::maxloc, mpi_short_int, {2, 9}, {2, 3}) == Located(2, 3));
}

TEST(Operations, RefuseTypesThatTheyAreNotDefinedFor) {
  EXPECT_THROW(Operation::predefined(OpId::band).check(Datatype::predefined(mpi_double)), Error);
  EXPECT_THROW(Operation::predefined(OpId::max).check(Datatype::predefined(mpi_complex)), Error);
  EXPECT_THROW(Operation::predefined(OpId::sum).check(Datatype::byte()), Error);
  EXPECT_THROW(Operation::predefined(OpId::minloc).check(Datatype::predefined(mpi_int)), Error);
}

TEST(Operations, GiveTheSameBitsWhateverTheKernelAlignmentOrCut) {
  std::mt19937 random(1);
  for (int op = 0; op < predefined_op_count; ++op)
    for (int id = 0; id < predefined_type_count; ++id) {
      const ReduceKernel best = find_kernel(OpId(op), TypeId(id));
      if (!best) continue;
      const Size each = Datatype::predefined(TypeId(id)).size(), size = 301 * each, shift = random() % 32;
      // Many bytes are 0xff or 0, so that NaNs meet NaNs and zeros meet zeros.
      std::vector<std::byte> left(size + 32), right(size + 32), whole(size), singly(size);
      for (auto* operand : {&left, &right})
        for (std::byte& byte : *operand)
          byte = std::byte(random() % 4 == 0 ? random() : random() % 3 ? 0xff : 0);
      best(&left[shift], &right[shift], whole.data(), size);
      const ReduceKernel baseline = find_kernel(OpId(op), TypeId(id), VectorWidth::baseline);
      for (Size at = 0; at < size; at += each)
        baseline(&left[shift + at], &right[shift + at], &singly[at], each);
      EXPECT_TRUE(whole == singly) << Operation::predefined(OpId(op)).name() << " on "
                                   << facts_of(TypeId(id)).name;
    }
}

TEST(Operations, HalfPrecisionKeepsEveryValue) {
  for (std::uint16_t bits = 0; bits <= 0x7c00; ++bits) {
    std::uint16_t again = 0;
    store_number<Half>(reinterpret_cast<std::byte*>(&again), -load_number<Half>(bytes_of(bits).data()));
    ASSERT_EQ(again, bits | 0x8000);
  }
}

// A format of 16 bits by its definition, in double, which rounds a sum or a product of two harmlessly.
struct ShortFormat {
  int infinity() const { return 0x7fff >> mantissa_bits << mantissa_bits; }
  int least_exponent() const { return 2 - (1 << (14 - mantissa_bits)); }

  double value_of(int bits) const {
    const int field = (bits & 0x7fff) >> mantissa_bits, mantissa = bits & ((1 << mantissa_bits) - 1);
    double magnitude = std::ldexp(mantissa + (field > 0 ? 1 << mantissa_bits : 0),
                                  std::max(field - 1, 0) + least_exponent() - mantissa_bits);
    if ((bits & infinity()) == infinity()) magnitude = mantissa == 0 ? INFINITY : NAN;
    return bits & 0x8000 ? -magnitude : magnitude;
  }
  int bits_of(double value) const {
    if (std::isnan(value)) return infinity() | 1 << (mantissa_bits - 1);
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isinf(value)) return sign | infinity();
    const int exponent = std::max(std::ilogb(value), least_exponent());
    const auto steps =
        static_cast<int>(std::nearbyint(std::ldexp(std::fabs(value), mantissa_bits - exponent)));
    return sign | std::min(((exponent - least_exponent()) << mantissa_bits) + steps, infinity());
  }

  TypeId id;
  int mantissa_bits;
};

// Every value meets a neighbour, where sums tie or cancel, and a random value.
TEST(Operations, RoundFloatsOf16BitsCorrectly) {
  std::mt19937 random(1);
  std::vector<std::uint16_t> left, right;
  for (int bits = 0; bits <= 0xffff; ++bits)
    for (const unsigned reach : {0x800U, 0x10000U}) {
      left.push_back(static_cast<std::uint16_t>(bits));
      right.push_back(static_cast<std::uint16_t>(bits ^ (random() % reach) ^ (random() & 0x8000)));
    }
  for (const ShortFormat format : {ShortFormat{mpi_real2, 10}, ShortFormat{mpi_bfloat16, 7}})
    for (const OpId op : {OpId::sum, OpId::prod, OpId::min, OpId::max}) {
      std::vector<std::uint16_t> out(left.size());
      find_kernel(op, format.id)(bytes_of(left[0]).data(), bytes_of(right[0]).data(),
                                 reinterpret_cast<std::byte*>(out.data()), 2 * std::ssize(out));
      for (std::size_t at = 0; at < out.size(); ++at) {
        const double a = format.value_of(left[at]), b = format.value_of(right[at]);
        const bool is_left = op == OpId::min ? a < b : a > b;
        const double exact = op == OpId::sum ? a + b : op == OpId::prod ? a * b : is_left ? a : b;
        ASSERT_EQ(out[at], format.bits_of(exact)) << Operation::predefined(op).name() << " on "
                                                  << facts_of(format.id).name << ": " << a << ", " << b;
      }
    }
}

TEST(Operations, AccumulateIntoPartOfAStridedTarget) {
  const TypeRef evens = types::vector(3000, 1, 2, Datatype::predefined(mpi_int));
  std::vector<int> target(6000, 1), packed(2000, 5);
  Operation::predefined(OpId::sum).accumulate(reinterpret_cast<std::byte*>(packed.data()),
                                              {target.data(), 1, evens.get()}, 40, 8000);
  for (int at = 0; at < 6000; ++at) ASSERT_EQ(target[at], at % 2 == 0 && at >= 20 && at < 4020 ? 6 : 1);
}

struct Subtract : Operation {
  Subtract() : Operation(false) {}
  void call(const void* in, void* inout, Size count, const Datatype&) const override {
    for (Size at = 0; at < count; ++at)
      static_cast<int*>(inout)[at] = static_cast<const int*>(in)[at] - static_cast<int*>(inout)[at];
  }
};

TEST(Operations, KeepTheOrderOfAUsersOperandsWhereverTheResultGoes) {
  for (int out = 0; out < 3; ++out) {
    int values[] = {10, 3, 0};
    const Buffer all{values, 3, &Datatype::predefined(mpi_int)};
    Subtract().apply(all.elements(0, 1), all.elements(1, 1), all.elements(out, 1));
    EXPECT_EQ(values[out], 7);
  }
}

}  // namespace
}  // namespace weft
