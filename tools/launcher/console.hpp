// mpiexec's own standard streams. A slow or stopped reader slows the ranks that print, and nothing else.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launcher/lines.hpp"
#include "launcher/link.hpp"
#include "launcher/output_writer.hpp"

namespace weft::launcher {

class Console : NonMovable {
 public:
  explicit Console(const std::string& tag);

  // Takes a message of Kind::output.
  void print(const Message& output);
  // Prints a message of mpiexec's own on stderr.
  void say(std::string_view text);
  // Call when no rank will print any more.
  void finish();

  void watch(Poller& poller);
  bool is_idle() const { return writer_.unwritten() == 0; }
  bool is_congested() const { return writer_.unwritten() > 1 * MiB; }
  // The errno of the first write that failed, or 0.
  int write_error() const { return writer_.error(); }

 private:
  LineMerger& merger_for(int descriptor);

  // One for stdout and one for stderr, or one for both if they are the same file.
  std::vector<LineMerger> mergers_;
  OutputWriter writer_;
};

// Forwards mpiexec's input to a rank 0 that cannot inherit it. resume() allows the next piece.
class InputRelay {
 public:
  explicit InputRelay(bool wanted) : read_from_(wanted ? 0 : never) {}

  void watch(Poller& poller, Receiver send);
  void resume() { read_from_ = 0; }

 private:
  Nanoseconds read_from_;
};

}  // namespace weft::launcher
