// Derived datatypes in GPU memory give what they give on the host, and regular ones take few copies.
#include <algorithm>
#include <climits>
#include <deque>
#include <vector>

#include "cuda/support.hpp"

using namespace test;

namespace {

struct Operand {
  void* base;
  int count;
  MPI_Datatype type;
};

// Each moves the packed bytes of `from` to `into`. All ranks have the same data.
void through_peer(const Operand& from, const Operand& into) {
  MPI_Sendrecv(from.base, from.count, from.type, peer(), 0, into.base, into.count, into.type, peer(), 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
void through_self(const Operand& from, const Operand& into) {
  MPI_Sendrecv(from.base, from.count, from.type, 0, 0, into.base, into.count, into.type, 0, 0, MPI_COMM_SELF,
               MPI_STATUS_IGNORE);
}
void by_packing(const Operand& from, const Operand& into) {
  int position = 0;
  into.type == MPI_PACKED
      ? MPI_Pack(from.base, from.count, from.type, into.base, into.count, &position, MPI_COMM_SELF)
      : MPI_Unpack(from.base, from.count, &position, into.base, into.count, into.type, MPI_COMM_SELF);
}
constexpr decltype(&by_packing) ways[] = {through_peer, through_self, by_packing};

// The type's data lies within `span` bytes, of which `origin` is its displacement 0. Frees the type.
void check_layout(MPI_Datatype type, int count, int span, int origin = 0, int most_copies = 64) {
  MPI_Type_commit(&type);
  int length = 0;
  MPI_Pack_size(count, type, MPI_COMM_SELF, &length);
  Bytes source = pattern(1, span), packed(length, 0), unpacked = pattern(2, span);
  by_packing({source.data() + origin, count, type}, {packed.data(), length, MPI_PACKED});
  by_packing({packed.data(), length, MPI_PACKED}, {unpacked.data() + origin, count, type});

  const Memory from(source), between(length), into(span);
  const Operand flat{between.data, length, MPI_PACKED};
  for (const auto way : ways) {
    store(between.data, pattern(3, length));
    store(into.data, pattern(2, span));
    const auto out = counts_of([&] { way({from.data + origin, count, type}, flat); });
    CHECK(between.contents() == packed);
    const auto in = counts_of([&] { way(flat, {into.data + origin, count, type}); });
    CHECK(into.contents() == unpacked);
    if (out) CHECK(all_copies(*out) <= most_copies && all_copies(*in) <= most_copies);
  }
  MPI_Type_free(&type);
}

// A datatype for MPI_BOTTOM that names `length` bytes at each of `parts`.
void check_parts(const std::vector<char*>& parts, int length) {
  const int count = static_cast<int>(parts.size());
  std::vector<MPI_Aint> addresses(count);
  for (int part = 0; part < count; ++part) MPI_Get_address(parts[part], &addresses[part]);
  MPI_Datatype type;
  MPI_Type_create_hindexed_block(count, length, addresses.data(), MPI_BYTE, &type);
  MPI_Type_commit(&type);
  const Memory between(count * length);
  const Operand scattered{MPI_BOTTOM, 1, type}, flat{between.data, count * length, MPI_PACKED};
  int seed = 0;
  for (const auto way : ways) {
    const Bytes sent = pattern(++seed, between.length), returned = pattern(++seed, between.length);
    for (int part = 0; part < count; ++part) store(parts[part], sent.substr(part * length, length));
    way(scattered, flat);
    CHECK(between.contents() == sent);
    store(between.data, returned);
    way(flat, scattered);
    for (int part = 0; part < count; ++part)
      CHECK(load(parts[part], length) == returned.substr(part * length, length));
  }
  MPI_Type_free(&type);
}

}  // namespace

TEST(a_vector) {
  for (const int rows : {500, 40000}) {
    MPI_Datatype type;
    MPI_Type_vector(rows, 3, 5, MPI_DOUBLE, &type);
    check_layout(type, 1, rows * 40);
  }
}

TEST(a_subarray_of_three_dimensions) {
  const int sizes[] = {7, 200, 100}, subsizes[] = {5, 190, 90}, starts[] = {1, 3, 7};
  MPI_Datatype type;
  MPI_Type_create_subarray(3, sizes, subsizes, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
  check_layout(type, 1, 7 * 200 * 100 * 8);
}

TEST(an_array_of_structs) {
  const int lengths[] = {2, 1};
  const MPI_Aint displacements[] = {0, 24};
  const MPI_Datatype members[] = {MPI_DOUBLE, MPI_INT};
  MPI_Datatype type;
  MPI_Type_create_struct(2, lengths, displacements, members, &type);
  check_layout(type, 30000, 30000 * 32);
}

TEST(a_regular_index_list) {
  std::vector<int> displacements(30000);
  std::generate(displacements.begin(), displacements.end(), [next = 0]() mutable { return next += 3; });
  MPI_Datatype type;
  MPI_Type_create_indexed_block(30000, 2, displacements.data(), MPI_DOUBLE, &type);
  check_layout(type, 1, 30001 * 24);
}

// The driver has no 2-D copy for it.
TEST(a_negative_stride) {
  MPI_Datatype type;
  MPI_Type_vector(300, 1000, -1100, MPI_BYTE, &type);
  check_layout(type, 1, 300 * 1100, 299 * 1100, INT_MAX);
}

TEST(two_allocations) {
  const Memory first(MiB), second(MiB);
  check_parts({first.data, second.data}, 100);
  check_parts({second.data, first.data}, 300 * KiB);
}

// They make one run of bytes, which the driver does not copy in one call.
TEST(adjacent_allocations) {
  constexpr int length = 2 * MiB;
  std::deque<Memory> all;
  const auto are_adjacent = [&] { return all[all.size() - 2].data + length == all.back().data; };
  while (all.size() < 2 || (all.size() < 16 && !are_adjacent())) all.emplace_back(length);
  if (counts()) CHECK(are_adjacent());
  for (const int part : {100, 300 * KiB})
    check_parts({all[all.size() - 2].data + length - part, all.back().data}, part);
}

// Parts of one length look like the rows of a 2-D copy.
TEST(host_and_device) {
  const Memory device(MiB), host(8 * MiB, Kind::host);
  for (const int length : {100, 300 * KiB}) {
    check_parts({host.data, device.data}, length);
    check_parts({device.data, host.data}, length);
  }
}

TEST(device_memory_between_host_addresses) {
  static char low[64];
  char high[64];
  const Memory device(64);
  check_parts({low, device.data, high}, 64);
}
