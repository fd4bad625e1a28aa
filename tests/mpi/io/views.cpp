// ranks: 1 2 5
// Random nested views, hints, sizes, modes and kinds of call, against a serial model of the file. Views
// overlap and leave holes; the byte that a round writes depends only on its offset, so the order of the ranks
// does not matter.
#include <algorithm>
#include <cstdlib>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "private_cache.hpp"
#include "scratch_file.hpp"

namespace {

// All ranks draw the same numbers, and so know each other's views.
std::mt19937 random_bits;

int between(int least, int most) { return least + static_cast<int>(random_bits() % (most - least + 1)); }

// The lab, where each run of a write costs a slow round trip, sets FIRST_SEED, SEEDS and LARGEST_ACCESS.
int from_environment(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text ? std::stoi(text) : otherwise;
}

struct Pattern {
  MPI_Datatype type = MPI_BYTE;
  std::vector<long> places{0};
  long extent = 1;
};

Pattern wrapped(Pattern old) {
  const int kind = between(0, 2), count = between(1, kind == 1 && old.places.size() < 9 ? 90 : 5);
  const int length = between(1, 4), stride = length + between(0, 3), start = between(0, stride - length);
  std::vector<int> lengths, starts;
  for (int block = 0, end = 0; block < count; ++block) {
    lengths.push_back(kind == 1 ? between(0, 4) + (block == 0) : length);
    starts.push_back(kind == 1 ? end + between(0, 3) : block * stride + (kind == 2 ? start : 0));
    end = starts.back() + lengths.back();
  }
  MPI_Datatype made;
  const int sizes[] = {count, stride}, subsizes[] = {count, length}, corner[] = {0, start};
  if (kind == 0) MPI_Type_vector(count, length, stride, old.type, &made);
  if (kind == 1) MPI_Type_indexed(count, lengths.data(), starts.data(), old.type, &made);
  if (kind == 2) MPI_Type_create_subarray(2, sizes, subsizes, corner, MPI_ORDER_C, old.type, &made);

  Pattern pattern{MPI_DATATYPE_NULL, {}};
  for (int block = 0; block < count; ++block)
    for (int at = starts[block]; at < starts[block] + lengths[block]; ++at)
      for (const long place : old.places) pattern.places.push_back(at * old.extent + place);
  pattern.extent = pattern.places.back() + 1 + (between(0, 1) ? 0 : between(0, 200));
  MPI_Type_create_resized(made, 0, pattern.extent, &pattern.type);
  MPI_Type_commit(&pattern.type);
  MPI_Type_free(&made);
  if (old.type != MPI_BYTE) MPI_Type_free(&old.type);
  return pattern;
}

// One rank's access: its offset in the view, and the file offset of each byte. plan_for also sets the view,
// if the plan is this rank's.
struct Plan {
  int offset = 0;
  std::vector<long> places;
};

Plan plan_for(int rank, MPI_File file, MPI_Info hints) {
  Pattern pattern;
  for (int depth = between(0, 3); depth > 0; --depth) pattern = wrapped(pattern);
  const int largest = from_environment("LARGEST_ACCESS", 4000);
  const int displacement = between(0, 9000), size = between(0, 5) == 0 ? 0 : between(1, between(1, largest));
  Plan plan{between(0, 300)};
  const long tile = std::ssize(pattern.places);
  for (long at = plan.offset; at < plan.offset + size; ++at)
    plan.places.push_back(displacement + at / tile * pattern.extent + pattern.places[at % tile]);
  if (rank == test::rank) MPI_File_set_view(file, displacement, MPI_BYTE, pattern.type, "native", hints);
  if (pattern.type != MPI_BYTE) MPI_Type_free(&pattern.type);
  return plan;
}

std::vector<Plan> plan_round(MPI_File file) {
  MPI_Info hints;
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "cb_nodes", std::to_string(between(1, 5)).c_str());
  MPI_Info_set(hints, "cb_buffer_size", std::to_string(between(1, 20000)).c_str());
  MPI_Info_set(hints, "striping_unit", std::to_string(between(300, 2000)).c_str());
  std::vector<Plan> plans;
  for (int rank = 0; rank < test::size; ++rank) plans.push_back(plan_for(rank, file, hints));
  MPI_Info_free(&hints);
  return plans;
}

// Bytes that lie `spacing` apart in memory.
struct Memory {
  explicit Memory(std::size_t size) : count(static_cast<int>(size)), bytes(size * spacing, '?') {
    MPI_Type_create_resized(MPI_CHAR, 0, spacing, &type);
    MPI_Type_commit(&type);
  }
  ~Memory() { MPI_Type_free(&type); }

  const int spacing = between(1, 2);
  const int count;
  std::string bytes;
  MPI_Datatype type;
};

#define TRANSFER_SOMEHOW(verb)                                                                  \
  int verb##_somehow(MPI_File file, int offset, Memory& memory) {                               \
    MPI_Status status;                                                                          \
    MPI_Request request = MPI_REQUEST_NULL;                                                     \
    char* const bytes = memory.bytes.data();                                                    \
    const int count = memory.count, way = between(0, 9);                                        \
    MPI_File_seek(file, way % 2 == 0 ? offset : 0, MPI_SEEK_SET);                               \
    if (way == 0) MPI_File_##verb(file, bytes, count, memory.type, &status);                    \
    if (way == 1) MPI_File_##verb##_at(file, offset, bytes, count, memory.type, &status);       \
    if (way == 2) MPI_File_i##verb(file, bytes, count, memory.type, &request);                  \
    if (way == 3) MPI_File_i##verb##_at(file, offset, bytes, count, memory.type, &request);     \
    if (way == 4) MPI_File_##verb##_all(file, bytes, count, memory.type, &status);              \
    if (way == 5) MPI_File_##verb##_at_all(file, offset, bytes, count, memory.type, &status);   \
    if (way == 6) MPI_File_i##verb##_all(file, bytes, count, memory.type, &request);            \
    if (way == 7) MPI_File_i##verb##_at_all(file, offset, bytes, count, memory.type, &request); \
    if (way == 8) MPI_File_##verb##_all_begin(file, bytes, count, memory.type);                 \
    if (way == 8) MPI_File_##verb##_all_end(file, bytes, &status);                              \
    if (way == 9) MPI_File_##verb##_at_all_begin(file, offset, bytes, count, memory.type);      \
    if (way == 9) MPI_File_##verb##_at_all_end(file, bytes, &status);                           \
    if (request != MPI_REQUEST_NULL) MPI_Wait(&request, &status);                               \
    return count_in(status, MPI_BYTE);                                                          \
  }
TRANSFER_SOMEHOW(read)
TRANSFER_SOMEHOW(write)

// Returns the byte that it writes.
char write_to_model(std::string& model, long place, int round) {
  if (place >= std::ssize(model)) model.resize(place + 1);
  return model[place] = static_cast<char>(1 + (place * 7 + round * 13) % 251);
}

// In atomic mode a barrier is enough to see other ranks' writes.
void make_visible(MPI_File file) {
  int is_atomic = 0;
  MPI_File_get_atomicity(file, &is_atomic);
  is_atomic ? void(MPI_Barrier(MPI_COMM_WORLD)) : sync_barrier_sync(file);
}

void check_whole(MPI_File file, const std::string& model) {
  make_visible(file);
  MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
  CHECK_EQ(size_of(file), model.size());
  CHECK(read_text(file, 0, static_cast<int>(model.size()) + 1) == model);
  make_visible(file);
}

void write_round(const ScratchFile& file, std::string& model, int round) {
  const std::vector<Plan> plans = plan_round(file);
  for (const Plan& plan : plans)
    for (const long place : plan.places) write_to_model(model, place, round);
  const Plan& own = plans[test::rank];
  Memory memory(own.places.size());
  for (int at = 0; at < memory.count; ++at) memory.bytes[at * memory.spacing] = model[own.places[at]];
  CHECK_EQ(write_somehow(file, own.offset, memory), memory.count);
  // A rank sees its own data without a sync, also if an aggregator wrote it.
  const std::string written = std::exchange(memory.bytes, std::string(memory.bytes.size(), '?'));
  CHECK_EQ(read_somehow(file, own.offset, memory), memory.count);
  CHECK(memory.bytes == written);
}

// All ranks have one view. Each writes a record in rank order, and then the same record in any order.
void shared_pointer_round(const ScratchFile& file, std::string& model, int round) {
  Pattern pattern = wrapped({});
  const int displacement = between(0, 9000), start = between(0, 300), length = between(1, 40);
  MPI_File_set_view(file, displacement, MPI_BYTE, pattern.type, "native", MPI_INFO_NULL);
  MPI_Type_free(&pattern.type);
  const long tile = std::ssize(pattern.places);
  std::string records;
  for (long at = 0; at < 2 * length * test::size; ++at) {
    const long place =
        displacement + (start + at) / tile * pattern.extent + pattern.places[(start + at) % tile];
    records += write_to_model(model, place, round);
    if (at >= length * test::size) model[place] = records[at % length];
  }
  MPI_File_seek_shared(file, start, MPI_SEEK_SET);
  MPI_File_write_ordered(file, &records[test::rank * length], length, MPI_BYTE, MPI_STATUS_IGNORE);
  MPI_File_write_shared(file, records.data(), length, MPI_BYTE, MPI_STATUS_IGNORE);
  make_visible(file);
  MPI_File_seek_shared(file, -2 * length * test::size, MPI_SEEK_CUR);
  std::string got(length, '?');
  MPI_File_read_ordered(file, got.data(), length, MPI_BYTE, MPI_STATUS_IGNORE);
  CHECK(got == records.substr(test::rank * length, length));
  MPI_File_read_shared(file, got.data(), length, MPI_BYTE, MPI_STATUS_IGNORE);
  CHECK(got == records.substr(0, length));
}

void read_round(const ScratchFile& file, const std::string& model) {
  const Plan own = plan_round(file)[test::rank];
  Memory memory(own.places.size());
  std::string expected = memory.bytes;
  int present = 0;
  for (; present < memory.count && own.places[present] < std::ssize(model); ++present)
    expected[present * memory.spacing] = model[own.places[present]];
  CHECK_EQ(read_somehow(file, own.offset, memory), present);
  CHECK(memory.bytes == expected);
}

void resize_round(const ScratchFile& file, std::string& model) {
  const std::size_t size = between(0, 60000);
  const bool only_grows = between(0, 2) == 0;
  (only_grows ? MPI_File_preallocate : MPI_File_set_size)(file, static_cast<MPI_Offset>(size));
  model.resize(only_grows ? std::max(size, model.size()) : size);
}

void run_random_rounds(int seeds) {
  const ScratchFile file;
  std::string model;
  for (int seed = from_environment("FIRST_SEED", 0), end = seed + from_environment("SEEDS", seeds);
       seed < end; ++seed) {
    random_bits.seed(seed);
    MPI_File_set_atomicity(file, seed % 4 == 3);
    write_round(file, model, seed);
    check_whole(file, model);
    if (seed % 3 == 0) {
      shared_pointer_round(file, model, seed);
      check_whole(file, model);
    }
    read_round(file, model);
    resize_round(file, model);
    check_whole(file, model);
  }
  CHECK(file.contents() == model);
}

}  // namespace

TEST(random_views_agree_with_a_serial_model) { run_random_rounds(40); }

TEST(random_views_agree_where_each_rank_has_a_private_cache) {
  private_cache.is_on = true;
  run_random_rounds(16);
  CHECK(private_cache.descriptor >= 0);
  private_cache = {};
}

// Half of each row is written collectively, while the other half is written independently.
TEST(a_collective_write_leaves_independent_ones_between_its_runs_alone) {
  const ScratchFile file;
  constexpr int rows = 200;
  MPI_File other;
  MPI_File_open(MPI_COMM_SELF, file.name.c_str(), MPI_MODE_WRONLY, MPI_INFO_NULL, &other);
  MPI_Datatype column;
  MPI_Type_create_resized(MPI_CHAR, 0, 2 * test::size, &column);
  MPI_Type_commit(&column);
  MPI_File_set_view(file, 2 * test::rank, MPI_CHAR, column, "native", MPI_INFO_NULL);
  MPI_File_set_view(other, 2 * test::rank + 1, MPI_CHAR, column, "native", MPI_INFO_NULL);
  const std::string collective(rows, 'c');
  MPI_Request request;
  MPI_File_iwrite_all(file, collective.data(), rows, MPI_CHAR, &request);
  for (int row = 0, done = 0; row < rows; ++row) {
    MPI_File_write(other, "i", 1, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  std::string expected;
  for (int pair = 0; pair < rows * test::size; ++pair) expected += "ci";
  CHECK(file.contents() == expected);
  MPI_File_close(&other);
  MPI_Type_free(&column);
}

// More than is staged at once, from memory that is not contiguous, in short runs and in long ones.
TEST(large_accesses_overlap_in_time) {
  const ScratchFile file;
  const int half = test::size == 2 ? 9 << 20 : 1 << 20;
  MPI_Datatype spaced;
  MPI_Type_vector(half / 1024, 1024, 2048, MPI_BYTE, &spaced);
  MPI_Type_commit(&spaced);
  for (const int run : {512, 1 << 19}) {
    MPI_Datatype block, mine;
    MPI_Type_contiguous(run, MPI_BYTE, &block);
    MPI_Type_create_resized(block, 0, MPI_Aint{run} * test::size, &mine);
    MPI_Type_commit(&mine);
    MPI_File_set_view(file, MPI_Offset{run} * test::rank, MPI_BYTE, mine, "native", MPI_INFO_NULL);
    std::string out(2 * half, 0), in(2 * half, 0);
    for (int at = 0; at < 2 * half; at += 251) out[at] = static_cast<char>(at + run / 512 + test::rank);
    MPI_Request requests[2];
    for (const int part : {0, 1}) MPI_File_iwrite_all(file, &out[part * 1024], 1, spaced, &requests[part]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (const int part : {1, 0})
      MPI_File_iread_at_all(file, part * half, &in[part * 1024], 1, spaced, &requests[part]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(in == out);
    MPI_Type_free(&block);
    MPI_Type_free(&mine);
  }
  MPI_Type_free(&spaced);
}
