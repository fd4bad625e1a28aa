// After MPI_Cancel and MPI_Wait, a large send has given back its GPU buffer, whatever the receiver does. The
// message is then either gone, or arrives as it was.
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "cuda/support.hpp"

using namespace test;

namespace {

enum Tag { data_tag, note_tag };

struct Scene {
  decltype(&MPI_Isend) send;
  bool is_matched;
  bool is_receiver_stopped;  // so that its progress thread is silent too
  Kind into = Kind::device;
  int length = 8 * MiB;  // enough to be mapped at its first use
};

bool is_stopped(int process) {
  std::string fields;
  std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), fields);
  return fields.at(fields.rfind(')') + 2) == 'T';
}

// The buffer's new contents are sent in place of a message that was cancelled.
bool send_and_cancel(const Scene& scene, int receiver) {
  const int length = scene.length;
  const Memory memory(pattern(1, length));
  MPI_Request request;
  scene.send(memory.data, length, MPI_BYTE, 1, data_tag, MPI_COMM_WORLD, &request);
  if (scene.is_receiver_stopped)
    wait_until([&] { return is_stopped(receiver); });
  else
    MPI_Recv(nullptr, 0, MPI_BYTE, 1, note_tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Cancel(&request);
  MPI_Status status;
  MPI_Wait(&request, &status);
  store(memory.data, pattern(2, length));
  if (scene.is_receiver_stopped) ::kill(receiver, SIGCONT);
  int is_cancelled = 0;
  MPI_Test_cancelled(&status, &is_cancelled);
  MPI_Send(&is_cancelled, 1, MPI_INT, 1, note_tag, MPI_COMM_WORLD);
  if (is_cancelled) MPI_Send(memory.data, length, MPI_BYTE, 1, data_tag, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  return is_cancelled;
}

// In a node, a matched receive has queued its copy from the sender's buffer when the process stops.
bool receive(const Scene& scene) {
  const int length = scene.length;
  const Memory memory(length, scene.into);
  MPI_Request request;
  const auto post = [&] { MPI_Irecv(memory.data, length, MPI_BYTE, 0, data_tag, MPI_COMM_WORLD, &request); };
  MPI_Probe(0, data_tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (scene.is_matched) post();
  scene.is_receiver_stopped ? std::raise(SIGSTOP)
                            : MPI_Send(nullptr, 0, MPI_BYTE, 0, note_tag, MPI_COMM_WORLD);
  int is_cancelled = 0;
  MPI_Recv(&is_cancelled, 1, MPI_INT, 0, note_tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (!scene.is_matched) post();
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(memory.contents() == pattern(is_cancelled ? 2 : 1, length));
  MPI_Barrier(MPI_COMM_WORLD);
  return is_cancelled;
}

bool is_cancelled_in(const Scene& scene) {
  int receiver = ::getpid();
  MPI_Bcast(&receiver, 1, MPI_INT, 1, MPI_COMM_WORLD);
  return rank == 0 ? send_and_cancel(scene, receiver) : receive(scene);
}

}  // namespace

// Only a synchronous send, since a standard one would go on if the receiver were slow to answer.
TEST(unmatched) { CHECK(is_cancelled_in({MPI_Issend, false, false})); }
TEST(unmatched_at_a_stopped_receiver) { CHECK(is_cancelled_in({MPI_Issend, false, true})); }

TEST(a_standard_send_that_is_unmatched) {
  is_cancelled_in({MPI_Isend, false, false});
  is_cancelled_in({MPI_Isend, false, true});
}

TEST(matched) {
  CHECK(!is_cancelled_in({MPI_Isend, true, false}));
  CHECK(!is_cancelled_in({MPI_Issend, true, false}));
}

TEST(matched_at_a_stopped_receiver) { CHECK(!is_cancelled_in({MPI_Isend, true, true})); }

TEST(with_more_pieces_than_a_rank_has_slots) {
  for (const Kind into : {Kind::device, Kind::host})
    CHECK(!is_cancelled_in({MPI_Isend, true, true, into, 20 * MiB}));
}
