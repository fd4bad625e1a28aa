// ranks: 1 3
//
// A spawned copy of this program is told to run only the test that spawned it.
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "support.hpp"

namespace {

// Published names go to a folder that the ranks of this job share.
const std::string names_folder =
    std::filesystem::temp_directory_path() / ("weft-names-" + std::to_string(::getppid()));
const int configured = ::setenv("WEFT_IFACES", "lo", 0) + ::setenv("WEFT_NAMES_DIR", names_folder.c_str(), 1);

std::string own_path() { return std::filesystem::read_symlink("/proc/self/exe"); }

MPI_Comm parents() {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_get_parent(&comm);
  return comm;
}

// Every pair across the intercommunicator talks, with messages too large to go eagerly.
void talk_across(MPI_Comm inter, int remote_size) {
  int size = 0;
  MPI_Comm_remote_size(inter, &size);
  CHECK_EQ(size, remote_size);
  const int each = 50000;
  const std::vector<int> out(each * size, rank_in(inter));
  std::vector<int> in(out.size(), -1);
  MPI_Alltoall(out.data(), each, MPI_INT, in.data(), each, MPI_INT, inter);
  for (int i = 0; i < each * size; i += 999) CHECK_EQ(in[i], i / each);
}

int sum_over(MPI_Comm comm, int value) {
  int sum = 0;
  MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comm);
  return sum;
}

// The parents get the lower ranks.
MPI_Comm spawn_and_merge(MPI_Comm comm, const char* test_name) {
  char* arguments[] = {const_cast<char*>(test_name), nullptr};
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm merged = MPI_COMM_NULL;
  MPI_Comm_spawn(own_path().c_str(), arguments, 1, MPI_INFO_NULL, 0, comm, &inter, MPI_ERRCODES_IGNORE);
  MPI_Intercomm_merge(inter, 0, &merged);
  MPI_Comm_free(&inter);
  return merged;
}

}  // namespace

TEST(spawn) {
  MPI_Comm inter = parents();
  if (inter == MPI_COMM_NULL) {
    char* arguments[] = {const_cast<char*>("spawn"), nullptr};
    int codes[] = {-1, -1};
    const bool is_root = test::rank == test::size - 1;
    MPI_Comm_spawn(is_root ? own_path().c_str() : nullptr, arguments, is_root ? 2 : -1, MPI_INFO_NULL,
                   test::size - 1, MPI_COMM_WORLD, &inter, codes);
    CHECK(codes[0] == MPI_SUCCESS && codes[1] == MPI_SUCCESS);
  } else {
    CHECK(parents() == inter && test::size == 2);
  }
  talk_across(inter, sum_over(inter, 1));
  MPI_Comm_disconnect(&inter);
  CHECK(inter == MPI_COMM_NULL && parents() == MPI_COMM_NULL);
}

TEST(spawn_multiple) {
  MPI_Comm inter = parents();
  int report = 0;
  if (inter == MPI_COMM_NULL) {
    std::string path = own_path();
    char* commands[] = {path.data(), path.data()};
    char* arguments[] = {const_cast<char*>("spawn_multiple"), nullptr};
    char** all_arguments[] = {arguments, arguments};
    const int counts[] = {1, 2};
    MPI_Info infos[] = {MPI_INFO_NULL, info_with("wdir", "/proc")};
    MPI_Comm_spawn_multiple(2, commands, all_arguments, counts, infos, 0, MPI_COMM_WORLD, &inter,
                            MPI_ERRCODES_IGNORE);
    MPI_Info_free(&infos[1]);
    CHECK_EQ(sum_over(inter, report), 22);
  } else {
    int* program = nullptr;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &program, &report);
    sum_over(inter, 10 * *program + (std::filesystem::current_path() == "/proc"));
  }
  MPI_Comm_free(&inter);
}

// Two children that know nothing of each other are joined by their parents.
TEST(unrelated_children) {
  MPI_Comm family = MPI_COMM_NULL;
  MPI_Comm inter = parents();
  if (inter != MPI_COMM_NULL) {
    MPI_Intercomm_merge(inter, 1, &family);
    MPI_Comm_free(&inter);
  } else if (test::size > 1 && test::rank < 2) {
    family = spawn_and_merge(MPI_COMM_SELF, "unrelated_children");
  } else {
    return;
  }
  MPI_Intercomm_create(family, 0, MPI_COMM_WORLD, 1 - test::rank, 0, &inter);
  talk_across(inter, 2);
  MPI_Comm_disconnect(&inter);
  MPI_Comm_free(&family);
}

TEST(a_published_port_joins_two_groups) {
  if (test::size == 1) return;
  const char* service = "../a name/with anything; in it";
  char port[MPI_MAX_PORT_NAME] = "";
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, test::rank % 2, 0, &half);
  if (test::rank == 0) {
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name(service, MPI_INFO_NULL, port);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (test::rank == 1) {
    // A client that has timed out, or has the wrong key, must not use up the accept.
    const ErrorsReturn errors;
    MPI_Info no_wait = info_with("timeout", "0");
    MPI_Lookup_name(service, MPI_INFO_NULL, port);
    std::string forged = port;
    forged[10] = '-';
    CHECK_ERROR(MPI_Comm_connect(port, no_wait, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT);
    MPI_Info_free(&no_wait);
    MPI_Send(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    CHECK_ERROR(MPI_Comm_connect(forged.c_str(), MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT);
  }
  if (test::rank == 0) MPI_Recv(nullptr, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  (test::rank % 2 == 0 ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, half, &inter);
  talk_across(inter, test::size - size_of(half));
  MPI_Comm_disconnect(&inter);
  MPI_Comm_free(&half);
  if (test::rank != 0) return;

  const ErrorsReturn errors;
  CHECK_ERROR(MPI_Unpublish_name(service, MPI_INFO_NULL, "another port"), MPI_SUCCESS);
  CHECK_ERROR(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE);
  CHECK_ERROR(MPI_Close_port(port), MPI_SUCCESS);
  CHECK_ERROR(MPI_Close_port(port), MPI_ERR_PORT);
  CHECK_ERROR(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_ERR_NAME);
  CHECK(std::filesystem::remove(names_folder));
}

TEST(join_leaves_the_socket_as_it_was) {
  if (test::size == 1 || test::rank > 1) return;
  // The kernel picks an abstract name for a socket that is bound to none.
  sockaddr_un address{AF_UNIX, {}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  const socklen_t named_length = sizeof(sa_family_t) + 6;
  int socket = ::socket(AF_UNIX, SOCK_STREAM, 0);
  if (test::rank == 0) {
    const int listener = socket;
    socklen_t length = sizeof address;
    CHECK(::bind(listener, generic, sizeof(sa_family_t)) == 0 && ::listen(listener, 1) == 0);
    CHECK(::getsockname(listener, generic, &length) == 0 && length == named_length);
    MPI_Ssend(&address, sizeof address, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    socket = ::accept(listener, nullptr, nullptr);
    ::close(listener);
  } else {
    MPI_Recv(&address, sizeof address, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(::connect(socket, generic, named_length) == 0);
  }
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_join(socket, &inter);
  char byte = static_cast<char>('a' + test::rank);
  CHECK(::write(socket, &byte, 1) == 1 && ::read(socket, &byte, 1) == 1 && byte == 'b' - test::rank);
  ::close(socket);
  expect_reaches(inter, {1 - test::rank});
}

TEST(the_errors_of_the_root_reach_all) {
  const ErrorsReturn errors;
  MPI_Comm inter = MPI_COMM_NULL;
  int code = MPI_SUCCESS;
  CHECK_EQ(configured, 0);
  CHECK_ERROR(MPI_Comm_connect("no port", MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter), MPI_ERR_PORT);
  CHECK_ERROR(MPI_Comm_accept("no port", MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter), MPI_ERR_PORT);
  CHECK_ERROR(MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter, &code),
              MPI_ERR_SPAWN);
  CHECK(inter == MPI_COMM_NULL && (test::rank != 0 || code == MPI_ERR_SPAWN));
}
