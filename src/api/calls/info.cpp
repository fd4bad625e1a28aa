// Info objects.
#include <sys/utsname.h>

#include "api/calls/helpers.hpp"
#include "bootstrap/job_variables.hpp"
#include "os/files.hpp"

namespace weft::api::calls {
namespace {

void set_if_known(Info& info, std::string_view key, std::string_view value) {
  if (!value.empty()) info.set(key, value.substr(0, abi.max_info_val - 1));
}

void describe_command(Info& info) {
  // The command's words, each followed by a null character, cut to the length of two info values.
  std::string words = os::read_file("/proc/self/cmdline").value_or("").substr(0, 2 * abi.max_info_val);
  if (words.ends_with('\0')) words.pop_back();
  const std::size_t end = std::min(words.find('\0'), words.size());
  std::replace(words.begin(), words.end(), '\0', ' ');
  set_if_known(info, "command", words.substr(0, end));
  if (end < words.size()) set_if_known(info, "argv", words.substr(end + 1));
}

const char* name_of_thread_level(int level) {
  if (level == abi.thread_multiple) return "MPI_THREAD_MULTIPLE";
  if (level == abi.thread_serialized) return "MPI_THREAD_SERIALIZED";
  return level == abi.thread_funneled ? "MPI_THREAD_FUNNELED" : "MPI_THREAD_SINGLE";
}

Info describe_program() {
  Info info;
  describe_command(info);
  if (utsname system{}; ::uname(&system) == 0) {
    set_if_known(info, "host", system.nodename);
    set_if_known(info, "arch", system.machine);
  }
  if (char folder[PATH_MAX]; ::getcwd(folder, sizeof folder)) set_if_known(info, "wdir", folder);
  return info;
}

}  // namespace

Info environment_info(State& state) {
  Info info = describe_program();
  info.set("maxprocs", std::to_string(state.process().identity().size));
  info.set("thread_level", name_of_thread_level(state.thread_level));
  if (const char* handler = std::getenv(job_variable::initial_errhandler))
    info.set("mpi_initial_errhandler", handler);
  return info;
}

void info_create(State&, Out<InfoObject> made) { made = make_ref<InfoObject>(); }

// Leaves out the keys that only MPI_Init can know, since the standard wants the same answer from every call.
void info_create_env(State&, int, char**, Out<InfoObject> made) {
  made = make_ref<InfoObject>(describe_program());
}

void info_dup(State&, const InfoObject& object, Out<InfoObject> copy) {
  copy = make_ref<InfoObject>(object.info);
}

void info_free(State&, const InOut<InfoObject>& object) {
  object.reject_predefined();
  object.free();
}

void info_set(State&, InfoObject& object, std::string_view key, std::string_view value) {
  object.info.set(key, value);
}

void info_delete(State&, InfoObject& object, std::string_view key) {
  if (!object.info.erase(key)) fail(ErrorClass::info_nokey, "key is \"{}\", which info does not hold", key);
}

void info_get_string(State&, const InfoObject& object, std::string_view key, int& capacity, Arg<char*> value,
                     int& found) {
  const std::optional<std::string_view> text = object.info.get(key);
  found = text.has_value();
  if (text) copy_and_measure(*text, value, capacity);
}

void info_get(State&, const InfoObject& object, std::string_view key, int max_length, Arg<char*> value,
              int& found) {
  const OutString output(value, Size{max_length} + 1);
  const std::optional<std::string_view> text = object.info.get(key);
  found = text.has_value();
  if (text) output = *text;
}

void info_get_valuelen(State&, const InfoObject& object, std::string_view key, int& length, int& found) {
  const std::optional<std::string_view> text = object.info.get(key);
  found = text.has_value();
  if (text) length = static_cast<int>(text->size());
}

void info_get_nkeys(State&, const InfoObject& object, int& count) {
  count = static_cast<int>(object.info.items().size());
}

void info_get_nthkey(State&, const InfoObject& object, int n, OutString key) {
  const std::vector<Info::Item>& items = object.info.items();
  if (n < 0 || n >= std::ssize(items))
    fail(ErrorClass::arg, "n is {}, but info has {} keys", n, items.size());
  key = items[n].first;
}

}  // namespace weft::api::calls
