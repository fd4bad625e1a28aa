// Argument checks, error handlers, and error codes.
// ranks: 1 3
#include <string>

#include "mpi/harness.hpp"

namespace {

const MPI_Comm world = MPI_COMM_WORLD;

std::string text_of(int code) {
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, text, &length);
  return {text, static_cast<std::size_t>(length)};
}

bool says(int code, const std::string& words) { return text_of(code).find(words) != std::string::npos; }

template <class Handle>
struct Witness {
  static inline Handle subject;
  static inline int code = MPI_SUCCESS;

  static void note(Handle* handle, int* error_code, ...) {
    subject = *handle;
    code = *error_code;
  }
};

}  // namespace

TEST(handlers_start_fatal) {
  MPI_Errhandler handler;
  MPI_Comm_get_errhandler(world, &handler);
  CHECK(handler == MPI_ERRORS_ARE_FATAL);
  MPI_Errhandler_free(&handler);
  MPI_File_get_errhandler(MPI_FILE_NULL, &handler);
  CHECK(handler == MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
}

TEST(each_bad_argument_has_its_class) {
  int value = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Datatype uncommitted;
  MPI_Type_contiguous(1, MPI_INT, &uncommitted);
  CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, test::size, 0, world), MPI_ERR_RANK);
  CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, world), MPI_ERR_RANK);
  CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, world), MPI_ERR_TAG);
  CHECK_ERROR(MPI_Send(&value, -1, MPI_INT, 0, 0, world), MPI_ERR_COUNT);
  CHECK_ERROR(MPI_Send_c(&value, MPI_Count{1} << 62, MPI_INT, 0, 0, world), MPI_ERR_COUNT);
  CHECK_ERROR(MPI_Send(nullptr, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER);
  CHECK_ERROR(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER);
  CHECK_ERROR(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, world), MPI_ERR_TYPE);
  CHECK_ERROR(MPI_Send(&value, 1, uncommitted, 0, 0, world), MPI_ERR_TYPE);
  CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM);
  CHECK_ERROR(MPI_Bsend(&value, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER);
  CHECK_ERROR(MPI_Isend(&value, 1, MPI_INT, 0, 0, world, nullptr), MPI_ERR_ARG);
  CHECK_ERROR(MPI_Start(&request), MPI_ERR_REQUEST);
  CHECK_ERROR(MPI_Request_free(&request), MPI_ERR_REQUEST);
  CHECK_ERROR(MPI_Waitall(-1, &request, MPI_STATUSES_IGNORE), MPI_ERR_COUNT);
  CHECK_ERROR(MPI_Info_set(MPI_INFO_NULL, "a", "b"), MPI_ERR_INFO);
  CHECK_ERROR(MPI_Info_set(MPI_INFO_ENV, std::string(999, 'k').c_str(), "b"), MPI_ERR_INFO_KEY);
  CHECK_ERROR(MPI_Info_set(MPI_INFO_ENV, "a", std::string(9999, 'v').c_str()), MPI_ERR_INFO_VALUE);
  CHECK_ERROR(MPI_Info_delete(MPI_INFO_ENV, "absent"), MPI_ERR_INFO_NOKEY);
  CHECK_ERROR(MPI_Error_class(-5, &value), MPI_ERR_ARG);
  CHECK_ERROR(MPI_Init(nullptr, nullptr), MPI_ERR_OTHER);
  MPI_Type_free(&uncommitted);
}

TEST(stale_foreign_and_predefined_handles_are_refused) {
  MPI_Comm comm, predefined = world;
  MPI_Comm_dup(world, &comm);
  const MPI_Comm stale = comm;
  MPI_Comm_free(&comm);
  CHECK_ERROR(MPI_Barrier(stale), MPI_ERR_COMM);
  CHECK_ERROR(MPI_Barrier(MPI_Comm_fromint(MPI_Type_toint(MPI_INT))), MPI_ERR_COMM);
  CHECK_ERROR(MPI_Barrier(MPI_Comm{}), MPI_ERR_COMM);
  CHECK_ERROR(MPI_Send(nullptr, 0, MPI_Datatype{}, 0, 0, world), MPI_ERR_TYPE);
  CHECK_ERROR(MPI_Comm_free(&predefined), MPI_ERR_COMM);

  MPI_Request request;
  MPI_Irecv(nullptr, 0, MPI_INT, MPI_PROC_NULL, 0, world, &request);
  MPI_Request finished = request;
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK_ERROR(MPI_Wait(&finished, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
}

TEST(a_code_keeps_its_message_and_then_its_class) {
  const int first = MPI_Send(nullptr, 0, MPI_INT, 77, 0, world);
  const int second = MPI_Recv(nullptr, 0, MPI_INT, 0, -9, world, MPI_STATUS_IGNORE);
  CHECK(says(first, "MPI_Send: dest is 77") && says(first, "MPI_COMM_WORLD"));
  CHECK(says(second, "MPI_Recv: tag is -9"));
  for (int i = 0; i < 1000; ++i) CHECK(MPI_Barrier(MPI_COMM_NULL) <= MPI_ERR_LASTCODE);
  CHECK_EQ(test::class_of(first), MPI_ERR_RANK);
  CHECK(says(first, "MPI_ERR_RANK"));
#ifdef OPEN_MPI
  CHECK_EQ(first, MPI_ERR_RANK);
#endif
  CHECK(says(MPI_T_ERR_INVALID, "MPI_T_ERR_INVALID"));
}

TEST(a_handler_is_inherited_and_outlives_its_handle) {
  using Seen = Witness<MPI_Comm>;
  MPI_Errhandler handler, got;
  MPI_Comm parent, child;
  MPI_Comm_create_errhandler(Seen::note, &handler);
  const MPI_Errhandler original = handler;
  MPI_Comm_dup(world, &parent);
  MPI_Comm_set_errhandler(parent, handler);
  MPI_Errhandler_free(&handler);
  MPI_Comm_dup(parent, &child);
  MPI_Comm_free(&parent);

  CHECK_ERROR(MPI_Send(nullptr, 0, MPI_INT, -7, 0, child), MPI_ERR_RANK);
  CHECK(Seen::subject == child && test::class_of(Seen::code) == MPI_ERR_RANK);
  CHECK_EQ(MPI_Comm_call_errhandler(child, MPI_ERR_QUOTA), MPI_SUCCESS);
  CHECK_EQ(Seen::code, MPI_ERR_QUOTA);
  MPI_Errhandler_get(child, &got);
  CHECK(got == original);
  MPI_Errhandler_free(&got);
  MPI_Comm_free(&child);
}

TEST(a_failed_request_goes_to_its_communicator_and_its_status) {
  using Seen = Witness<MPI_Comm>;
  MPI_Errhandler handler;
  MPI_Comm comm;
  MPI_Errhandler_create(Seen::note, &handler);
  MPI_Comm_dup(MPI_COMM_SELF, &comm);
  MPI_Errhandler_set(comm, handler);

  int out[2] = {1, 2}, in[4] = {};
  MPI_Request requests[3];
  MPI_Status statuses[3];
  for (int i = 0; i < 3; ++i) MPI_Irecv(&in[i], 1, MPI_INT, 0, i, comm, &requests[i]);
  for (int i = 0; i < 3; ++i) MPI_Send(out, i == 1 ? 2 : 1, MPI_INT, 0, i, comm);
  CHECK_EQ(MPI_Waitall(3, requests, statuses), MPI_ERR_IN_STATUS);
  CHECK(Seen::subject == comm);
  CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[2].MPI_ERROR == MPI_SUCCESS);
  CHECK_ERROR(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);
  for (const MPI_Request request : requests) CHECK(request == MPI_REQUEST_NULL);
  MPI_Irecv(in, 1, MPI_INT, MPI_PROC_NULL, 0, comm, requests);
  CHECK_EQ(MPI_Waitall(1, requests, &statuses[1]), MPI_SUCCESS);
  CHECK_EQ(statuses[1].MPI_ERROR, MPI_SUCCESS);
  MPI_Errhandler_free(&handler);
  MPI_Comm_free(&comm);
}

TEST(errors_of_no_object_go_to_self_once_it_has_a_handler) {
  using Seen = Witness<MPI_Comm>;
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(Seen::note, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
  CHECK_ERROR(MPI_Get_version(nullptr, nullptr), MPI_ERR_ARG);
  CHECK(Seen::subject == MPI_COMM_SELF);
  MPI_Errhandler_free(&handler);
}

TEST(windows_files_and_sessions_have_their_own_handlers) {
  MPI_Errhandler for_win, for_file, for_session, got;
  MPI_Win_create_errhandler(Witness<MPI_Win>::note, &for_win);
  MPI_File_create_errhandler(Witness<MPI_File>::note, &for_file);
  MPI_Session_create_errhandler(Witness<MPI_Session>::note, &for_session);
  CHECK_ERROR(MPI_Comm_set_errhandler(world, for_win), MPI_ERR_ARG);

  MPI_Win win;
  MPI_Win_create(nullptr, 0, 1, MPI_INFO_NULL, world, &win);
  MPI_Win_set_errhandler(win, for_win);
  MPI_Win_call_errhandler(win, MPI_ERR_RMA_SYNC);
  CHECK(Witness<MPI_Win>::subject == win && Witness<MPI_Win>::code == MPI_ERR_RMA_SYNC);
  MPI_Win_get_errhandler(win, &got);
  CHECK(got == for_win);
  MPI_Errhandler_free(&got);
  MPI_Win_free(&win);

  MPI_File_set_errhandler(MPI_FILE_NULL, for_file);
  MPI_File_call_errhandler(MPI_FILE_NULL, MPI_ERR_IO);
  CHECK(Witness<MPI_File>::subject == MPI_FILE_NULL && Witness<MPI_File>::code == MPI_ERR_IO);

  MPI_Session session;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
  MPI_Session_set_errhandler(session, for_session);
  MPI_Session_call_errhandler(session, MPI_ERR_PORT);
  CHECK(Witness<MPI_Session>::subject == session && Witness<MPI_Session>::code == MPI_ERR_PORT);
  MPI_Session_get_errhandler(session, &got);
  CHECK(got == for_session);
  MPI_Session_finalize(&session);
  for (MPI_Errhandler* handler : {&got, &for_win, &for_file, &for_session}) MPI_Errhandler_free(handler);
}

TEST(programs_add_and_remove_their_own_codes) {
  int own_class = 0, code = 0, found = 0;
  int* last = nullptr;
  MPI_Add_error_class(&own_class);
  MPI_Add_error_code(own_class, &code);
  CHECK(own_class > MPI_ERR_LASTCODE && text_of(code).empty());
  MPI_Add_error_string(code, "the mesh is torn");
  CHECK(text_of(code) == "the mesh is torn" && test::class_of(code) == own_class);
  MPI_Comm_get_attr(world, MPI_LASTUSEDCODE, &last, &found);
  CHECK_EQ(*last, own_class);

  CHECK_ERROR(MPI_Add_error_string(MPI_ERR_RANK, "mine"), MPI_ERR_ARG);
  CHECK_ERROR(MPI_Remove_error_class(own_class), MPI_ERR_ARG);
  CHECK_ERROR(MPI_Remove_error_code(code), MPI_ERR_ARG);
  CHECK_EQ(MPI_Remove_error_string(code), MPI_SUCCESS);
  CHECK_EQ(MPI_Remove_error_code(code), MPI_SUCCESS);
  CHECK_EQ(MPI_Remove_error_class(own_class), MPI_SUCCESS);
  CHECK_EQ(*last, MPI_ERR_LASTCODE);
}
