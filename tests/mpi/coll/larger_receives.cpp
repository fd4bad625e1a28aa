// A seeded property test: a collective whose receive counts exceed what is sent delivers exactly the data,
// and leaves the rest of each buffer alone. Calls with equal counts are mixed in. TEST_SEED=n gives other
// calls.
//
// ranks: 2 5
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <vector>

#include "common.hpp"

namespace {

// clang-format off
enum Call {
  bcast, gather, gatherv, scatter, scatterv, allgather, allgatherv, alltoall, alltoallv, alltoallw,
  neighbor_allgather, neighbor_alltoallv, call_count,
};
// clang-format on

// Counts of integers, on both sides of the limits that pick an algorithm, a slot or a number of steps.
constexpr int counts[] = {0,   1,   2,    8,    9,    14,   15,    64,    65,
                          512, 513, 1024, 1025, 2049, 4200, 16384, 16385, 33000};

// Gives every rank the same number for the same arguments.
struct Dice {
  int roll(int sides, int purpose, int a = 0, int b = 0) const {
    std::uint64_t bits = seed;
    for (const int part : {purpose, a, b}) {
      bits = (bits + static_cast<std::uint64_t>(part) + 1) * 0x9e3779b97f4a7c15U;
      bits ^= bits >> 29;
    }
    return static_cast<int>((bits >> 8) % static_cast<std::uint64_t>(sides));
  }

  std::uint64_t seed;
};

// Blocks of integers in one of three datatypes: plain, with gaps, or with gaps and three to an element, so
// that the data can end inside an element.
class Blocks {
 public:
  template <class LengthOf>
  Blocks(int blocks, int layout, const LengthOf& length_of)
      : stride_(layout == 0 ? 1 : 2), group_(layout == 2 ? 3 : 1) {
    int elements = 0;
    for (int block = 0; block < blocks; ++block) {
      counts.push_back(length_of(block) / group_);
      places.push_back(elements);
      byte_places.push_back(elements * group_ * stride_ * static_cast<int>(sizeof(int)));
      elements += counts.back();
    }
    memory.assign(elements * group_ * stride_ + 1, -1);
    MPI_Datatype spaced = MPI_DATATYPE_NULL;
    MPI_Type_create_resized(MPI_INT, 0, stride_ * static_cast<int>(sizeof(int)), &spaced);
    MPI_Type_contiguous(group_, spaced, &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&spaced);
    types.assign(blocks, type);
  }
  Blocks(const Blocks&) = delete;
  ~Blocks() { MPI_Type_free(&type); }

  void fill(int block, int length, int start) {
    int* const first = memory.data() + places[block] * group_ * stride_;
    for (int i = 0; i < length; ++i) first[i * stride_] = start + i;
  }

  std::vector<int> memory, counts, places, byte_places;
  std::vector<MPI_Datatype> types;
  MPI_Datatype type = MPI_DATATYPE_NULL;

 private:
  const int stride_, group_;
};

void try_one(const Trial<int>& trial, Call call, const Dice& dice) {
  const Root root(trial);
  const int rank = trial.rank;
  const bool from_root = call == bcast || call == scatter || call == scatterv;
  const bool to_root = call == gather || call == gatherv;
  const bool is_neighbors = call >= neighbor_allgather;
  const bool sends_one =
      call == bcast || to_root || call == allgather || call == allgatherv || call == neighbor_allgather;
  const bool sends_alike = sends_one || call == scatter || call == alltoall;
  const bool receives_alike =
      call == gather || call == allgather || call == alltoall || call == neighbor_allgather;

  // All ranks give the same counts, all give the same larger receive count, or each gives its own.
  enum Variety { exact, same_receives, any };
  const auto variety = static_cast<Variety>(dice.roll(3, 0));
  const int most = dice.roll(static_cast<int>(std::size(counts)) - 1, 1) + 1;
  // A rank that has nothing to send or receive may take no part in these calls, and nobody may wait for it.
  const int least =
      call == bcast || to_root || call == scatterv || call == alltoallv || call == alltoallw ? 1 : 0;
  const auto sent = [&](int from, int to) {
    if (variety == exact || dice.roll(2, 2, from) == 0) return counts[most];
    return counts[least + dice.roll(most + 1 - least, 3, from, sends_alike ? 0 : to)];
  };
  const auto capacity = [&](int from, int to) {
    const int a = variety == any ? to : 0, b = variety == any && !receives_alike ? from : 0;
    if (variety == exact || dice.roll(2, 4, a, b) == 0) return counts[most];
    return counts[most + dice.roll(static_cast<int>(std::size(counts)) - most, 5, a, b)] / 3 * 3 + 3;
  };

  const auto partner = [&](int block) {
    if (is_neighbors) return (rank + (block == 0 ? trial.size - 1 : 1)) % trial.size;
    return block;
  };
  const int partners = is_neighbors ? 2 : trial.peers;
  const auto source = [&](int block) { return from_root ? root.rank : partner(block); };
  const int sent_blocks = sends_one ? 1 : partners, received_blocks = from_root ? 1 : partners;
  Blocks out(sent_blocks, dice.roll(2, 6, rank), [&](int block) { return sent(rank, partner(block)); });
  for (int block = 0; block < sent_blocks; ++block)
    out.fill(block, out.counts[block], stamp(rank, sends_one ? 0 : partner(block)));

  const auto space = [&](int block) { return capacity(source(block), rank); };
  int layout = dice.roll(3, 7, rank);
  for (int block = 0; block < received_blocks; ++block)
    if (layout == 2 && space(block) % 3 != 0) layout = 1;
  Blocks in(received_blocks, layout, space), wanted(received_blocks, layout, space);
  const bool receives =
      to_root ? root.is_here : !from_root || (root.is_member && !(call == bcast && root.is_here));
  for (int block = 0; receives && block < received_blocks; ++block)
    wanted.fill(block, sent(source(block), rank), stamp(source(block), sends_one ? 0 : rank));

#define ONE(blocks) blocks.memory.data(), blocks.counts[0], blocks.type
#define LISTED(blocks) blocks.memory.data(), blocks.counts.data(), blocks.places.data(), blocks.type
#define TYPED(blocks) \
  blocks.memory.data(), blocks.counts.data(), blocks.byte_places.data(), blocks.types.data()
#define RUN(Name, Iname, ...) CALL_IN_FORM(trial, MPI_##Name, MPI_##Iname, MPI_##Name##_init, __VA_ARGS__)
  Blocks& data = root.is_here ? out : in;
  switch (call) {
    case bcast: RUN(Bcast, Ibcast, ONE(data), root.argument); break;
    case gather: RUN(Gather, Igather, ONE(out), ONE(in), root.argument); break;
    case gatherv: RUN(Gatherv, Igatherv, ONE(out), LISTED(in), root.argument); break;
    case scatter: RUN(Scatter, Iscatter, ONE(out), ONE(in), root.argument); break;
    case scatterv: RUN(Scatterv, Iscatterv, LISTED(out), ONE(in), root.argument); break;
    case allgather: RUN(Allgather, Iallgather, ONE(out), ONE(in)); break;
    case allgatherv: RUN(Allgatherv, Iallgatherv, ONE(out), LISTED(in)); break;
    case alltoall: RUN(Alltoall, Ialltoall, ONE(out), ONE(in)); break;
    case alltoallv: RUN(Alltoallv, Ialltoallv, LISTED(out), LISTED(in)); break;
    case alltoallw: RUN(Alltoallw, Ialltoallw, TYPED(out), TYPED(in)); break;
    case neighbor_allgather: RUN(Neighbor_allgather, Ineighbor_allgather, ONE(out), ONE(in)); break;
    default: RUN(Neighbor_alltoallv, Ineighbor_alltoallv, LISTED(out), LISTED(in)); break;
  }
  if (in.memory != wanted.memory)
    std::fprintf(stderr, "call %d, number %d, on rank %d of %d\n", call, trial.number, rank, trial.size);
  CHECK(in.memory == wanted.memory);
}

// The first blocking calls go by messages, and the later ones through shared memory.
void try_many(MPI_Comm comm, int calls) {
  Trial<int> trial{comm, 0, 0, 0, false, Form::blocking, 0, 0};
  int is_inter = 0;
  MPI_Comm_rank(comm, &trial.rank);
  MPI_Comm_size(comm, &trial.size);
  MPI_Comm_test_inter(comm, &is_inter);
  trial.is_inter = is_inter != 0;
  trial.peers = trial.size;
  if (is_inter) MPI_Comm_remote_size(comm, &trial.peers);
  const char* seed = std::getenv("TEST_SEED");
  for (; trial.number < calls; ++trial.number) {
    const Dice dice{(seed ? std::strtoull(seed, nullptr, 10) << 32 : 0) +
                    static_cast<std::uint64_t>(trial.number) * 1000};
    const Form forms[] = {Form::blocking, Form::blocking, Form::nonblocking, Form::persistent};
    trial.form = forms[dice.roll(4, 8)];
    try_one(trial, static_cast<Call>(dice.roll(is_inter ? neighbor_allgather : call_count, 9)), dice);
  }
}

}  // namespace

TEST(within_a_group) {
  const int periodic = 1;
  MPI_Comm ring = MPI_COMM_NULL;
  MPI_Cart_create(MPI_COMM_WORLD, 1, &test::size, &periodic, 0, &ring);
  try_many(ring, test::size > 5 ? 100 : 200);
  MPI_Comm_free(&ring);
}

TEST(between_groups) {
  const bool is_third = test::rank % 3 == 0;
  MPI_Comm side = MPI_COMM_NULL, inter = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, is_third, 0, &side);
  MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, is_third ? 1 : 0, 0, &inter);
  try_many(inter, 50);
  MPI_Comm_free(&inter);
  MPI_Comm_free(&side);
}
