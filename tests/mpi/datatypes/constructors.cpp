// ranks: 1 2
// Each constructor: what it selects when sent, and what it says about itself.
#include <numeric>
#include <vector>

#include "mpi/harness.hpp"

namespace {

using Ints = std::vector<int>;
using Addresses = std::vector<MPI_Aint>;

// Sends one element out of the array 0, 1, 2, ... round the ring, and frees the type.
Ints selected_by(MPI_Datatype type) {
  Ints all(256), got(256);
  std::iota(all.begin(), all.end(), 0);
  MPI_Type_commit(&type);
  MPI_Status status;
  MPI_Sendrecv(all.data(), 1, type, (test::rank + 1) % test::size, 0, got.data(), 256, MPI_INT,
               MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);
  MPI_Type_free(&type);
  CHECK(type == MPI_DATATYPE_NULL);
  int count = 0;
  MPI_Get_count(&status, MPI_INT, &count);
  got.resize(count);
  MPI_Barrier(MPI_COMM_WORLD);
  return got;
}

void check_contents(MPI_Datatype type, int combiner, const Ints& integers, const Addresses& addresses = {}) {
  int integer_count = 0, address_count = 0, type_count = 0, got_combiner = 0;
  MPI_Type_get_envelope(type, &integer_count, &address_count, &type_count, &got_combiner);
  Ints got_integers(integer_count);
  Addresses got_addresses(address_count);
  std::vector<MPI_Datatype> types(type_count);
  MPI_Type_get_contents(type, integer_count, address_count, type_count, got_integers.data(),
                        got_addresses.data(), types.data());
  CHECK_EQ(got_combiner, combiner);
  CHECK(got_integers == integers && got_addresses == addresses);
  for (MPI_Datatype old : types) CHECK(old == MPI_INT);
}

}  // namespace

TEST(strides) {
  MPI_Datatype type;
  MPI_Type_contiguous(3, MPI_INT, &type);
  check_contents(type, MPI_COMBINER_CONTIGUOUS, {3});
  CHECK(selected_by(type) == Ints({0, 1, 2}));
  MPI_Type_vector(2, 2, 5, MPI_INT, &type);
  check_contents(type, MPI_COMBINER_VECTOR, {2, 2, 5});
  CHECK(selected_by(type) == Ints({0, 1, 5, 6}));
  MPI_Type_create_hvector(2, 1, 12, MPI_INT, &type);
  check_contents(type, MPI_COMBINER_HVECTOR, {2, 1}, {12});
  CHECK(selected_by(type) == Ints({0, 3}));
}

TEST(lists) {
  const int lengths[] = {2, 1}, places[] = {7, 1};
  const MPI_Aint bytes[] = {28, 4};
  const MPI_Datatype members[] = {MPI_INT, MPI_INT};
  MPI_Datatype type;
  MPI_Type_indexed(2, lengths, places, MPI_INT, &type);
  check_contents(type, MPI_COMBINER_INDEXED, {2, 2, 1, 7, 1});
  CHECK(selected_by(type) == Ints({7, 8, 1}));
  MPI_Type_create_hindexed(2, lengths, bytes, MPI_INT, &type);
  check_contents(type, MPI_COMBINER_HINDEXED, {2, 2, 1}, {28, 4});
  CHECK(selected_by(type) == Ints({7, 8, 1}));
  MPI_Type_create_indexed_block(2, 2, places, MPI_INT, &type);
  check_contents(type, MPI_COMBINER_INDEXED_BLOCK, {2, 2, 7, 1});
  CHECK(selected_by(type) == Ints({7, 8, 1, 2}));
  MPI_Type_create_hindexed_block(2, 1, bytes, MPI_INT, &type);
  check_contents(type, MPI_COMBINER_HINDEXED_BLOCK, {2, 1}, {28, 4});
  CHECK(selected_by(type) == Ints({7, 1}));
  MPI_Type_create_struct(2, lengths, bytes, members, &type);
  check_contents(type, MPI_COMBINER_STRUCT, {2, 2, 1}, {28, 4});
  CHECK(selected_by(type) == Ints({7, 8, 1}));
}

TEST(arrays) {
  const int sizes[] = {3, 4}, subsizes[] = {2, 2}, starts[] = {1, 2}, grid[] = {2, 2};
  const int kinds[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}, blocks[] = {MPI_DISTRIBUTE_DFLT_DARG, 1};
  MPI_Datatype type;
  MPI_Type_create_subarray(2, sizes, subsizes, starts, MPI_ORDER_FORTRAN, MPI_INT, &type);
  check_contents(type, MPI_COMBINER_SUBARRAY, {2, 3, 4, 2, 2, 1, 2, MPI_ORDER_FORTRAN});
  CHECK(selected_by(type) == Ints({7, 8, 10, 11}));
  MPI_Type_create_darray(4, 1, 2, sizes, kinds, blocks, grid, MPI_ORDER_C, MPI_INT, &type);
  check_contents(type, MPI_COMBINER_DARRAY,
                 {4, 1, 2, 3, 4, kinds[0], kinds[1], blocks[0], 1, 2, 2, MPI_ORDER_C});
  CHECK(selected_by(type) == Ints({1, 3, 5, 7}));
}

TEST(a_type_outlives_the_handles_of_its_parts) {
  MPI_Datatype spaced, three, copy, inner;
  MPI_Type_create_resized(MPI_INT, -4, 12, &spaced);
  MPI_Type_contiguous(3, spaced, &three);
  MPI_Type_dup(three, &copy);
  MPI_Type_free(&spaced);
  MPI_Type_free(&three);
  MPI_Aint lower = 0, extent = 0;
  MPI_Type_get_extent(copy, &lower, &extent);
  CHECK(lower == -4 && extent == 36);
  MPI_Type_get_true_extent(copy, &lower, &extent);
  CHECK(lower == 0 && extent == 28);
  MPI_Type_get_contents(copy, 0, 0, 1, nullptr, nullptr, &inner);
  CHECK(selected_by(copy) == Ints({0, 3, 6}));
  CHECK(selected_by(inner) == Ints({0, 3, 6}));
}

TEST(large_counts) {
  const MPI_Count many = MPI_Count{1} << 33;
  MPI_Datatype type, old;
  MPI_Type_vector_c(many, 1, 2, MPI_INT, &type);
  int size = 0, combiner = 0;
  MPI_Count wide = 0, lower = 0, counts[4] = {};
  MPI_Type_size(type, &size);
  CHECK_EQ(size, MPI_UNDEFINED);
  MPI_Type_size_x(type, &wide);
  CHECK_EQ(wide, 4 * many);
  MPI_Type_get_extent_x(type, &lower, &wide);
  CHECK_EQ(wide, 8 * many - 4);
  MPI_Type_get_true_extent_x(type, &lower, &wide);
  CHECK_EQ(wide, 8 * many - 4);
  MPI_Type_get_envelope_c(type, &counts[0], &counts[1], &counts[2], &counts[3], &combiner);
  CHECK(counts[0] == 0 && counts[1] == 0 && counts[2] == 3 && counts[3] == 1);
  MPI_Type_get_contents_c(type, 0, 0, 3, 1, nullptr, nullptr, counts, &old);
  CHECK(counts[0] == many && counts[1] == 1 && counts[2] == 2);

  MPI_Status status;
  MPI_Status_set_elements_x(&status, type, many + 1);
  MPI_Get_elements_x(&status, type, &wide);
  CHECK_EQ(wide, many + 1);
  MPI_Get_elements(&status, type, &size);
  CHECK_EQ(size, MPI_UNDEFINED);
  MPI_Status_set_elements(&status, MPI_DOUBLE_INT, 3);
  MPI_Get_count(&status, MPI_BYTE, &size);
  CHECK_EQ(size, 20);
  MPI_Type_free(&type);
}

TEST(types_found_by_description) {
  MPI_Datatype type, again;
  int size = 0;
  MPI_Type_create_f90_real(10, MPI_UNDEFINED, &type);
  MPI_Type_create_f90_real(10, MPI_UNDEFINED, &again);
  check_contents(type, MPI_COMBINER_F90_REAL, {10, MPI_UNDEFINED});
  MPI_Type_size(type, &size);
  CHECK(type == again && size == 8);
  MPI_Type_create_f90_complex(6, 30, &type);
  MPI_Type_size(type, &size);
  CHECK_EQ(size, 8);
  MPI_Type_create_f90_integer(4, &type);
  MPI_Type_size(type, &size);
  CHECK_EQ(size, 2);
  MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, &type);
  CHECK(type == MPI_REAL8);
  MPI_Type_get_value_index(MPI_SHORT, MPI_INT, &type);
  CHECK(type == MPI_SHORT_INT);
  MPI_Type_get_value_index(MPI_INT, MPI_FLOAT, &type);
  CHECK(type == MPI_DATATYPE_NULL);
}

TEST(packing_from_absolute_addresses) {
  struct {
    short small = 0x0102;
    long wide = -3;
  } record;
  MPI_Aint places[2];
  MPI_Get_address(&record.small, &places[0]);
  MPI_Get_address(&record.wide, &places[1]);
  CHECK(MPI_Aint_diff(places[1], places[0]) == 8 && MPI_Aint_add(places[0], 8) == places[1]);
  const int lengths[] = {1, 1};
  const MPI_Datatype members[] = {MPI_SHORT, MPI_LONG};
  MPI_Datatype type;
  MPI_Type_create_struct(2, lengths, places, members, &type);
  MPI_Type_commit(&type);

  int size = 0, position = 0;
  std::vector<unsigned char> packed(10);
  MPI_Pack_size(1, type, MPI_COMM_WORLD, &size);
  MPI_Pack(MPI_BOTTOM, 1, type, packed.data(), size, &position, MPI_COMM_WORLD);
  CHECK(size == 10 && position == 10);
  record = {0, 0};
  position = 0;
  MPI_Unpack(packed.data(), size, &position, MPI_BOTTOM, 1, type, MPI_COMM_WORLD);

  MPI_Aint external_size = 0, at = 0;
  MPI_Pack_external_size("external32", 1, type, &external_size);
  packed.resize(external_size);
  MPI_Pack_external("external32", MPI_BOTTOM, 1, type, packed.data(), external_size, &at);
  CHECK(packed == std::vector<unsigned char>({1, 2, 255, 255, 255, 253}));
  record = {0, 0};
  at = 0;
  MPI_Unpack_external("external32", packed.data(), external_size, &at, MPI_BOTTOM, 1, type);
  CHECK(record.small == 0x0102 && record.wide == -3);
  MPI_Type_free(&type);
}

TEST(operations) {
  const auto subtract = [](void* in, void* inout, int* count, MPI_Datatype* type) {
    CHECK(*type == MPI_INT);
    for (int at = 0; at < *count; ++at) static_cast<int*>(inout)[at] -= static_cast<int*>(in)[at];
  };
  MPI_Op op;
  MPI_Op_create(subtract, 0, &op);
  int commutes = 1, in[] = {1, 2}, inout[] = {10, 20};
  MPI_Op_commutative(op, &commutes);
  MPI_Reduce_local(in, inout, 2, MPI_INT, op);
  MPI_Reduce_local(in, inout, 2, MPI_INT, MPI_PROD);
  CHECK(!commutes && inout[0] == 9 && inout[1] == 36);
  MPI_Op_free(&op);
  CHECK(op == MPI_OP_NULL);
}

TEST(mistakes) {
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  MPI_Datatype type = MPI_INT;
  MPI_Op op = MPI_SUM;
  double numbers[2] = {};
  int position = 0;
  const int size = 4, subsize = 3, start = 2;
  CHECK_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE);
  CHECK_ERROR(MPI_Op_free(&op), MPI_ERR_OP);
  CHECK_ERROR(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT);
  CHECK_ERROR(MPI_Type_contiguous_c(MPI_Count{1} << 62, MPI_INT, &type), MPI_ERR_COUNT);
  CHECK_ERROR(MPI_Type_create_subarray(1, &size, &subsize, &start, MPI_ORDER_C, MPI_INT, &type), MPI_ERR_ARG);
  CHECK_ERROR(MPI_Type_create_f90_integer(99, &type), MPI_ERR_ARG);
  CHECK_ERROR(MPI_Reduce_local(numbers, numbers + 1, 1, MPI_DOUBLE, MPI_BAND), MPI_ERR_OP);
  CHECK_ERROR(MPI_Pack(numbers, 1, MPI_DOUBLE, numbers + 1, 7, &position, MPI_COMM_SELF), MPI_ERR_TRUNCATE);
}

#ifdef MPIX_C_FLOAT16
TEST(half_precision_has_mpichs_name_too) {
  const unsigned short one = 0x3c00;
  unsigned short sum = one;
  MPI_Reduce_local(&one, &sum, 1, MPIX_C_FLOAT16, MPI_SUM);
  CHECK_EQ(sum, 0x4000);
}
#endif

TEST(floats_of_16_bits_are_reduced_under_each_name) {
  struct Format {
    MPI_Datatype type;
    unsigned short one, two;
  };
  const Format formats[] = {
#ifdef MPIX_BFLOAT16
      {MPIX_BFLOAT16, 0x3f80, 0x4000},
#endif
#ifdef MPIX_SHORT_FLOAT
      {MPIX_SHORT_FLOAT, 0x3c00, 0x4000},
#endif
      {MPI_REAL2, 0x3c00, 0x4000}};
  for (const auto& [type, one, two] : formats) {
    std::vector<unsigned short> values(101, test::rank == 0 ? one : 0);
    MPI_Allreduce(MPI_IN_PLACE, values.data(), 101, type, MPI_MAX, MPI_COMM_WORLD);
    const std::vector<unsigned short> ones(101, one);
    MPI_Reduce_local(ones.data(), values.data(), 101, type, MPI_SUM);
    CHECK(values == std::vector<unsigned short>(101, two));
  }
}

TEST(the_names_that_mpi_3_removed) {
  const int pair[2] = {};
  MPI_Aint first = 0, second = 0;
  MPI_Address(const_cast<int*>(&pair[0]), &first);
  MPI_Address(const_cast<int*>(&pair[1]), &second);
  int lengths[] = {1, 1, 1};
  MPI_Aint bytes[] = {-4, second - first, 20}, lower = 0, upper = 0, extent = 0;
  MPI_Datatype members[] = {MPI_LB, MPI_INT, MPI_UB}, type;
  MPI_Type_struct(3, lengths, bytes, members, &type);
  MPI_Type_lb(type, &lower);
  MPI_Type_ub(type, &upper);
  MPI_Type_extent(type, &extent);
  CHECK(lower == -4 && upper == 20 && extent == 24);
  CHECK(selected_by(type) == Ints({1}));
  MPI_Type_hindexed(2, lengths, &bytes[1], MPI_INT, &type);
  CHECK(selected_by(type) == Ints({1, 5}));
  MPI_Type_hvector(2, 1, 12, MPI_INT, &type);
  CHECK(selected_by(type) == Ints({0, 3}));
}
