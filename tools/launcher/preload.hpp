// Open MPI's --preload-binary and --preload-files, for hosts that share no file system. The files travel in
// the plan.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/plan.hpp"
#include "os/descriptor.hpp"

namespace weft::launcher {

// The front end's side. `path` is where to look for the programs.
void add_preloaded_programs(Plan& plan, std::string_view path);
void add_preloaded_files(Plan& plan, const std::vector<std::string>& paths);

// The agent's side. Writes the files that the current folder lacks, and throws if it has another of that
// name.
void write_preloaded_files(const Plan& plan);

// A program that this host lacks runs from memory, so no file is left behind.
class PreloadedPrograms {
 public:
  // `found` is the program's path on this host, if any. Returns the path to run.
  std::string choose(const Program& program, const std::optional<std::string>& found);

 private:
  std::vector<os::Descriptor> copies_;
};

}  // namespace weft::launcher
