// C++ exceptions from the program's callbacks become MPI errors. Those from error handlers reach the program.
// ranks: 1
#include <stdexcept>
#include <string_view>

#include "mpi/harness.hpp"

namespace {

int deletions = 0;

int throw_from_copy(MPI_Comm, int, void*, void*, void*, int*) { throw std::runtime_error("no copies"); }
int throw_from_first_delete(MPI_Comm, int, void*, void*) { return deletions++ == 0 ? throw 7 : MPI_SUCCESS; }

}  // namespace

TEST(attribute_functions) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  MPI_Comm comm, copy;
  MPI_Comm_dup(MPI_COMM_SELF, &comm);
  int copied = 0, refused = 0, length = 0;
  MPI_Comm_create_keyval(MPI_COMM_DUP_FN, throw_from_first_delete, &copied, nullptr);
  MPI_Comm_create_keyval(throw_from_copy, MPI_COMM_NULL_DELETE_FN, &refused, nullptr);
  MPI_Comm_set_attr(comm, copied, &copied);
  MPI_Comm_set_attr(comm, refused, &refused);

  char text[MPI_MAX_ERROR_STRING];
  MPI_Error_string(MPI_Comm_dup(comm, &copy), text, &length);
  CHECK(std::string_view(text).find("no copies") != std::string_view::npos);
  CHECK(copy == MPI_COMM_NULL);
  CHECK_EQ(deletions, 1);

  deletions = 0;
  CHECK_ERROR(MPI_Comm_free(&comm), MPI_ERR_OTHER);
  CHECK_EQ(MPI_Comm_free(&comm), MPI_SUCCESS);
  CHECK_EQ(deletions, 2);
}

TEST(generalized_requests) {
  const auto query = [](void*, MPI_Status*) -> int { throw 1; };
  const auto free = [](void* frees) -> int { throw ++*static_cast<int*>(frees); };
  const auto cancel = [](void*, int) -> int { throw std::bad_alloc(); };
  int frees = 0;
  MPI_Request requests[2];
  for (MPI_Request& request : requests) {
    MPI_Grequest_start(query, free, cancel, &frees, &request);
    CHECK_ERROR(MPI_Cancel(&request), MPI_ERR_NO_MEM);
    MPI_Grequest_complete(request);
  }
  MPI_Status statuses[2];
  CHECK_ERROR(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
  CHECK_EQ(frees, 2);
  for (int i = 0; i < 2; ++i) {
    CHECK(requests[i] == MPI_REQUEST_NULL);
    CHECK_ERROR(statuses[i].MPI_ERROR, MPI_ERR_OTHER);
  }
}

TEST(error_handlers) {
  static int invocations = 0;
  struct Handler {
    static void raise(MPI_Comm*, int*, ...) {
      throw std::runtime_error(++invocations == 1 ? "first" : "later");
    }
  };
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(Handler::raise, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
  MPI_Errhandler_free(&handler);
  int caught = 0;
  for (const auto call : {+[] { MPI_Comm_call_errhandler(MPI_COMM_SELF, MPI_ERR_IO); },
                          +[] { MPI_Send(nullptr, 0, MPI_INT, 5, 0, MPI_COMM_SELF); }}) {
    try {
      call();
    } catch (const std::runtime_error&) {
      ++caught;
    }
  }
  CHECK_EQ(caught, 2);
  CHECK_EQ(invocations, 2);
  CHECK_EQ(MPI_Barrier(MPI_COMM_SELF), MPI_SUCCESS);
}
