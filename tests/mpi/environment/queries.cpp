// What a process can ask about the library, and the tool information interface.
// ranks: 1 2
#include <chrono>
#include <cstdint>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#include "mpi/harness.hpp"

namespace {

const test::ThreadLevel level(MPI_THREAD_FUNNELED);

std::string take_value(MPI_Info info, const char* key) {
  char text[64] = "";
  int length = sizeof text, found = 0;
  MPI_Info_get_string(info, key, &length, text, &found);
  MPI_Info_free(&info);
  return text;
}

struct Tools {
  Tools() {
    int provided = -1;
    CHECK_EQ(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided), MPI_SUCCESS);
    CHECK_EQ(provided, MPI_THREAD_SINGLE);
  }
  ~Tools() { MPI_T_finalize(); }
};

}  // namespace

TEST(the_library_names_itself) {
  char text[MPI_MAX_LIBRARY_VERSION_STRING];
  int length = 0, major = 0, minor = 0;
  MPI_Get_library_version(text, &length);
  CHECK(std::string(text, length).starts_with("Weft "));
  MPI_Get_version(&major, &minor);
  CHECK(major == (MPI_VERSION == 3 ? 4 : 5) && minor == 0);
  MPI_Get_processor_name(text, &length);
  CHECK(length > 0 && std::strlen(text) == static_cast<std::size_t>(length));
  MPI_Info resources;
  MPI_Get_hw_resource_info(&resources);
  CHECK_EQ(MPI_Info_free(&resources), MPI_SUCCESS);
  CHECK_EQ(MPI_Pcontrol(1, "ignored"), MPI_SUCCESS);
}

TEST(the_abi_is_described) {
  int major = 0, minor = 0, yes = -1, no = -1, is_set = 0;
  MPI_Abi_get_version(&major, &minor);
#ifdef MPI_ABI_VERSION
  CHECK(major == 1 && minor == 0);
#else
  CHECK(major == -1 && minor == -1);
#endif
  MPI_Info info;
  MPI_Abi_get_info(&info);
  CHECK(take_value(info, "mpi_count_size") == std::to_string(sizeof(MPI_Count)));
  MPI_Abi_get_fortran_info(&info);
#ifdef OPEN_MPI
  CHECK(info == MPI_INFO_NULL);
#else
  CHECK(take_value(info, "mpi_integer_size") == "4");
#endif
  MPI_Abi_get_fortran_booleans(sizeof yes, &yes, &no, &is_set);
  CHECK(is_set && yes == 1 && no == 0);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  CHECK_ERROR(MPI_Abi_set_fortran_booleans(sizeof yes, &no, &yes), MPI_ERR_ABI);
  CHECK_ERROR(MPI_Abi_set_fortran_info(MPI_INFO_ENV), MPI_ERR_ABI);
}

TEST(threads_and_time) {
  int provided = 0, is_main = 0, other_is_main = 1, started = 0, ended = 1;
  MPI_Query_thread(&provided);
  MPI_Is_thread_main(&is_main);
  std::thread([&] { MPI_Is_thread_main(&other_is_main); }).join();
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  CHECK(provided == MPI_THREAD_FUNNELED && is_main && !other_is_main && started && !ended);

  const double before = MPI_Wtime();
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  CHECK(MPI_Wtime() - before >= 0.002 && MPI_Wtick() > 0 && MPI_Wtick() <= 1e-6);
}

TEST(allocated_memory_is_aligned_as_asked) {
  for (const MPI_Aint alignment : {64, 4096, 1 << 20}) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", std::to_string(alignment).c_str());
    for (const MPI_Aint size : {0, 100, 1 << 20}) {
      void* memory = nullptr;
      MPI_Alloc_mem(size, info, &memory);
      CHECK_EQ(reinterpret_cast<std::intptr_t>(memory) % alignment, 0);
      std::memset(memory, 1, size);
      MPI_Free_mem(memory);
    }
    MPI_Info_free(&info);
  }
}

TEST(settings_are_control_variables) {
  int count = 0, index = 0, length = 0, scope = 0;
  CHECK_EQ(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
  const Tools tools;
  MPI_Datatype type;
  MPI_T_cvar_get_index("WEFT_UNEXPECTED_LIMIT", &index);
  MPI_T_cvar_get_info(index, nullptr, &length, nullptr, &type, nullptr, nullptr, nullptr, nullptr, &scope);
  CHECK(length == sizeof "WEFT_UNEXPECTED_LIMIT" && type == MPI_COUNT && scope == MPI_T_SCOPE_CONSTANT);

  MPI_T_cvar_handle handle;
  MPI_Count limit = 0;
  MPI_T_cvar_handle_alloc(index, nullptr, &handle, &count);
  MPI_T_cvar_read(handle, &limit);
  CHECK(count == 1 && limit > 0);
  CHECK_EQ(MPI_T_cvar_write(handle, &limit), MPI_T_ERR_CVAR_SET_NEVER);
  MPI_T_cvar_handle_free(&handle);
  CHECK_EQ(MPI_T_cvar_read(handle, &limit), MPI_T_ERR_INVALID_HANDLE);
  CHECK_EQ(MPI_T_cvar_get_index("absent", &index), MPI_T_ERR_INVALID_NAME);
}

TEST(a_performance_variable_sees_unexpected_messages) {
  const Tools tools;
  MPI_T_pvar_session session;
  MPI_T_pvar_handle handle;
  int index = 0, count = 0, is_continuous = 0;
  MPI_T_pvar_get_index("unexpected_messages", MPI_T_PVAR_CLASS_LEVEL, &index);
  MPI_T_pvar_get_info(index, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr,
                      nullptr, &is_continuous, nullptr);
  CHECK(is_continuous);
  MPI_T_pvar_session_create(&session);
  MPI_T_pvar_handle_alloc(session, index, nullptr, &handle, &count);

  unsigned long long waiting = 0;
  for (int tag = 0; tag < 5; ++tag) MPI_Send(nullptr, 0, MPI_INT, 0, tag, MPI_COMM_SELF);
  MPI_Probe(0, 4, MPI_COMM_SELF, MPI_STATUS_IGNORE);
  MPI_T_pvar_read(session, handle, &waiting);
  CHECK(waiting >= 5);
  for (int tag = 0; tag < 5; ++tag) MPI_Recv(nullptr, 0, MPI_INT, 0, tag, MPI_COMM_SELF, MPI_STATUS_IGNORE);
  MPI_T_pvar_read(session, handle, &waiting);
  CHECK(waiting < 5);

  CHECK_EQ(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES), MPI_SUCCESS);
  CHECK_EQ(MPI_T_pvar_stop(session, handle), MPI_T_ERR_PVAR_NO_STARTSTOP);
  CHECK_EQ(MPI_T_pvar_reset(session, handle), MPI_T_ERR_PVAR_NO_WRITE);
  CHECK_EQ(MPI_T_pvar_write(session, handle, &waiting), MPI_T_ERR_PVAR_NO_WRITE);
  CHECK_EQ(MPI_T_pvar_readreset(session, handle, &waiting), MPI_T_ERR_PVAR_NO_WRITE);
  CHECK_EQ(MPI_T_pvar_handle_free(session, &handle), MPI_SUCCESS);
  CHECK_EQ(MPI_T_pvar_session_free(&session), MPI_SUCCESS);
}

TEST(one_category_holds_every_variable) {
  const Tools tools;
  int categories = 0, index = -1, controls = 0, counters = 0, all_controls = 0, all_counters = 0, events = -1;
  MPI_T_category_get_num(&categories);
  MPI_T_category_get_index("weft", &index);
  MPI_T_category_get_info(index, nullptr, nullptr, nullptr, nullptr, &controls, &counters, nullptr);
  MPI_T_category_get_num_events(index, &events);
  MPI_T_cvar_get_num(&all_controls);
  MPI_T_pvar_get_num(&all_counters);
  CHECK(categories == 1 && controls == all_controls && counters == all_counters && events == 0);

  std::vector<int> members(controls + 1, -1);
  MPI_T_category_get_categories(index, 1, members.data());
  MPI_T_category_get_events(index, 1, members.data());
  CHECK_EQ(members[0], -1);
  MPI_T_category_get_pvars(index, 2, members.data());
  CHECK(members[1] == 1 && members[2] == -1);
  MPI_T_category_get_cvars(index, controls + 1, members.data());
  CHECK(members[controls - 1] == controls - 1 && members[controls] == -1);
  CHECK_EQ(MPI_T_category_changed(&index), MPI_SUCCESS);
}

TEST(there_are_no_events_sources_or_enumerations) {
  const Tools tools;
  int events = -1, sources = -1;
  MPI_T_event_get_num(&events);
  MPI_T_source_get_num(&sources);
  CHECK(events == 0 && sources == 0);
  CHECK_EQ(MPI_T_event_get_index("any", &events), MPI_T_ERR_INVALID_NAME);
  const MPI_T_cb_safety safety = MPI_T_CB_REQUIRE_NONE;
  for (const int code :
       {MPI_T_event_get_info(0, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}),
        MPI_T_event_handle_alloc(0, {}, MPI_INFO_NULL, {}),
        MPI_T_source_get_info(0, {}, {}, {}, {}, {}, {}, {}, {}), MPI_T_source_get_timestamp(0, {})})
    CHECK_EQ(code, MPI_T_ERR_INVALID_INDEX);
  for (const int code :
       {MPI_T_enum_get_info({}, {}, {}, {}), MPI_T_enum_get_item({}, 0, {}, {}, {}),
        MPI_T_event_handle_set_info({}, MPI_INFO_NULL), MPI_T_event_handle_get_info({}, {}),
        MPI_T_event_handle_free({}, {}, {}), MPI_T_event_register_callback({}, safety, MPI_INFO_NULL, {}, {}),
        MPI_T_event_callback_set_info({}, safety, MPI_INFO_NULL),
        MPI_T_event_callback_get_info({}, safety, {}), MPI_T_event_set_dropped_handler({}, {}),
        MPI_T_event_read({}, 0, {}), MPI_T_event_copy({}, {}), MPI_T_event_get_timestamp({}, {}),
        MPI_T_event_get_source({}, {})})
    CHECK_EQ(code, MPI_T_ERR_INVALID_HANDLE);
}
