// Seeded mixed traffic: every message arrives once, whole, and in the order that the standard sets.
// ranks: 1 2 5
#include <cstdint>
#include <iterator>
#include <vector>

#include "mpi/harness.hpp"

namespace {

using test::rank;
using test::size;

class Random {
 public:
  explicit Random(int seed) : state_(seed) {}
  int below(int bound) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<int>((state_ >> 33) % bound);
  }

 private:
  std::uint64_t state_;
};

struct Letter {
  int tag;
  int count;
  bool is_synchronous;
  bool leaves_strided;
  bool arrives_strided;
};

// Both ends draw the same letters.
std::vector<Letter> letters_between(int from, int to, int seed) {
  Random rng(seed * 10007 + from * 101 + to);
  std::vector<Letter> letters(10 + rng.below(30));
  for (Letter& letter : letters)
    letter = {rng.below(4), rng.below(2 << rng.below(16)), rng.below(5) == 0, rng.below(4) == 0,
              rng.below(4) == 0};
  return letters;
}

int content(int from, std::size_t number, int i) {
  return from * 7919 + static_cast<int>(number) * 104729 + i;
}

struct Inbound {
  int from;
  std::size_t number;
  int stride;
  std::vector<int> data;
};

void run_round(int seed, MPI_Datatype strided) {
  Random rng(seed + rank);
  std::vector<MPI_Request> requests;
  std::vector<std::vector<int>> outbound;
  std::vector<Inbound> inbound;

  const auto send_all = [&](int to) {
    const auto letters = letters_between(rank, to, seed);
    for (std::size_t number = 0; number < letters.size(); ++number) {
      const Letter& letter = letters[number];
      const int stride = letter.leaves_strided ? 2 : 1;
      int* data = outbound.emplace_back(letter.count * stride).data();
      for (int i = 0; i < letter.count; ++i) data[i * stride] = content(rank, number, i);
      (letter.is_synchronous ? MPI_Issend : MPI_Isend)(data, letter.count, stride == 2 ? strided : MPI_INT,
                                                       to, letter.tag, MPI_COMM_WORLD,
                                                       &requests.emplace_back());
    }
  };
  // Receives are posted tag by tag, so out of turn; the last tag's could as well be wildcards.
  const auto receive_all = [&](int from) {
    const auto letters = letters_between(from, rank, seed);
    for (int tag = 3; tag >= 0; --tag) {
      for (std::size_t number = 0; number < letters.size(); ++number) {
        const Letter& letter = letters[number];
        if (letter.tag != tag) continue;
        const int stride = letter.arrives_strided ? 2 : 1;
        inbound.push_back({from, number, stride, std::vector<int>(letter.count * stride, -1)});
        MPI_Irecv(inbound.back().data.data(), letter.count, stride == 2 ? strided : MPI_INT, from,
                  tag == 0 && rng.below(2) ? MPI_ANY_TAG : tag, MPI_COMM_WORLD, &requests.emplace_back());
      }
    }
  };

  const bool receives_early = rng.below(2) == 0;
  for (int peer = 0; peer < size && receives_early; ++peer) receive_all(peer);
  for (int peer = 0; peer < size; ++peer) send_all(peer);
  MPI_Barrier(MPI_COMM_WORLD);
  for (int peer = 0; peer < size && !receives_early; ++peer) receive_all(peer);
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);

  for (const Inbound& letter : inbound) {
    const int* data = letter.data.data();
    const auto length = static_cast<int>(letter.data.size());
    for (int i = 0; i < length; ++i)
      CHECK(data[i] == (i % letter.stride ? -1 : content(letter.from, letter.number, i / letter.stride)));
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

}  // namespace

TEST(mixed_sizes_modes_and_layouts) {
  MPI_Datatype strided;
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &strided);
  MPI_Type_commit(&strided);
  for (int seed = 1; seed <= 12; ++seed) run_round(seed, strided);
  MPI_Type_free(&strided);
}

TEST(wildcards_keep_each_senders_order) {
  constexpr int each = 600;
  std::vector<int> out(each);
  std::vector<MPI_Request> requests(each);
  for (int i = 0; i < each; ++i) {
    out[i] = i;
    MPI_Isend(&out[i], 1, MPI_INT, 0, i % 7, MPI_COMM_WORLD, &requests[i]);
  }
  std::vector<int> seen(size);
  for (int i = 0; rank == 0 && i < each * size; ++i) {
    int value = -1;
    MPI_Status status;
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    CHECK_EQ(value, seen[status.MPI_SOURCE]++);
    CHECK_EQ(status.MPI_TAG, value % 7);
  }
  MPI_Waitall(each, requests.data(), MPI_STATUSES_IGNORE);
}

// More than the receiver's allowance is sent before the one message that it takes first.
TEST(late_message_passes_a_flood) {
  constexpr int messages = 5000;
  constexpr int count = 1024;
  if (rank == size - 1) {
    std::vector<int> data(messages + count);
    std::vector<MPI_Request> requests(messages + 1);
    for (int i = 0; i < messages + count; ++i) data[i] = i;
    for (int i = 0; i <= messages && size > 1; ++i)
      MPI_Isend(&data[i], count, MPI_INT, 0, i == messages, MPI_COMM_WORLD, &requests[i]);
    if (size > 1) MPI_Waitall(messages + 1, requests.data(), MPI_STATUSES_IGNORE);
  } else if (rank == 0) {
    int data[count];
    MPI_Recv(data, count, MPI_INT, size - 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(data[0], messages);
    for (int i = 0; i < messages; ++i) {
      MPI_Recv(data, count, MPI_INT, size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      CHECK(data[0] == i && data[count - 1] == i + count - 1);
    }
  }
}

// Answers, bursts and mixed sizes take different ways through shared memory, and must keep one order.
TEST(conversations_keep_their_order) {
  const int partner = rank ^ 1;
  if (partner >= size) return;
  Random shared_rng(7);
  const int lengths[] = {0, 1, 1, 1, 2, 2, 2, 3, 8, 9, 300};
  int sent = 0, received = 0;
  for (int turn = 0; turn < 3000; ++turn) {
    const bool speaks = (turn + rank) % 2 == 0;
    for (int left = shared_rng.below(3) == 0 ? shared_rng.below(20) : 1; left > 0; --left) {
      const int length = lengths[shared_rng.below(std::size(lengths))];
      std::vector<int> words(length, speaks ? sent : -1);
      if (speaks) {
        MPI_Send(words.data(), length, MPI_INT, partner, sent++ % 1000, MPI_COMM_WORLD);
        continue;
      }
      MPI_Status status;
      MPI_Recv(words.data(), length, MPI_INT, partner, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
      int count = 0;
      MPI_Get_count(&status, MPI_INT, &count);
      CHECK_EQ(count, length);
      CHECK_EQ(status.MPI_TAG, received % 1000);
      CHECK(words == std::vector<int>(length, received));
      ++received;
    }
  }
}
