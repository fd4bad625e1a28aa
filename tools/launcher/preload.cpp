#include "launcher/preload.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>

#include "base/error.hpp"
#include "bootstrap/pmi_wire.hpp"
#include "launcher/children.hpp"
#include "os/files.hpp"
#include "os/random.hpp"

namespace weft::launcher {
namespace {

constexpr Size most_preloaded = 48 * MiB;  // the plan must fit into one message

std::string read_preloaded(const Plan& plan, const std::string& path) {
  Size room = most_preloaded;
  for (const Program& program : plan.programs) room -= std::ssize(program.preloaded);
  for (const std::string& text : plan.preloaded_files) room -= std::ssize(text);
  if (struct stat file{}; ::stat(path.c_str(), &file) == 0 && file.st_size > room)
    fail(ErrorClass::arg, "cannot preload {}: at most {} MiB can be preloaded in all", path,
         most_preloaded / MiB);
  auto bytes = os::read_file(path, room);
  if (!bytes) fail_system("cannot preload {}", path);
  return std::move(*bytes);
}

// Other hosts may share the folder and write the same file, so it appears whole or not at all.
void write_whole_file(const std::string& name, std::string_view bytes, mode_t mode) {
  const std::string temporary = fmt::format(".{}.{}", name, pmi::to_hex(os::random_bytes(8)));
  const os::Descriptor file(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (file && os::write_all(file.get(), bytes) && ::fsync(file.get()) == 0 &&
      std::rename(temporary.c_str(), name.c_str()) == 0)
    return;
  const std::string why = errno_text(errno);
  ::unlink(temporary.c_str());
  fail(ErrorClass::other, "cannot write the preloaded file {}: {}", name, why);
}

}  // namespace

void add_preloaded_programs(Plan& plan, std::string_view path) {
  for (Program& program : plan.programs) {
    const auto found = find_program(program.arguments[0], fmt::format("{}:{}:.", program.search_path, path));
    program.preloaded = read_preloaded(plan, found.value_or(program.arguments[0]));
  }
}

void add_preloaded_files(Plan& plan, const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    std::string bytes = read_preloaded(plan, path);
    plan.preloaded_files.push_back(path.substr(path.rfind('/') + 1));
    plan.preloaded_files.push_back(std::move(bytes));
  }
}

void write_preloaded_files(const Plan& plan) {
  for (std::size_t i = 0; i + 1 < plan.preloaded_files.size(); i += 2) {
    const std::string &name = plan.preloaded_files[i], &bytes = plan.preloaded_files[i + 1];
    if (::access(name.c_str(), F_OK) != 0)
      write_whole_file(name, bytes, bytes.starts_with("#!") || bytes.starts_with("\177ELF") ? 0700 : 0600);
    else if (os::read_file(name) != bytes)
      fail(ErrorClass::other, "cannot preload {}: the working folder has another file of that name", name);
  }
}

std::string PreloadedPrograms::choose(const Program& program, const std::optional<std::string>& found) {
  if (found && os::read_file(*found) == program.preloaded) return *found;
  const os::Descriptor memory(::memfd_create("weft-program", MFD_CLOEXEC));
  if (!memory || !os::write_all(memory.get(), program.preloaded))
    fail_system("cannot preload {}", program.arguments[0]);
  // A file that is open for writing cannot be run.
  copies_.emplace_back(::open(fmt::format("/proc/self/fd/{}", memory.get()).c_str(), O_RDONLY | O_CLOEXEC));
  if (!copies_.back()) fail_system("cannot preload {}", program.arguments[0]);
  return fmt::format("/proc/{}/fd/{}", ::getpid(), copies_.back().get());
}

}  // namespace weft::launcher
