// The launcher's own standard streams. A reader that is slow or has stopped slows the ranks' output, and
// nothing else.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launcher/lines.hpp"
#include "launcher/link.hpp"
#include "launcher/output_writer.hpp"

namespace weft::launcher {

class Console : Pinned {
 public:
  explicit Console(const std::string& tag);

  // Takes a message of Kind::output.
  void print(const Message& output);
  // A line of the launcher's own, on stderr.
  void say(std::string_view words);
  // No rank will print any more.
  void finish();

  void watch(Poller& poller);
  bool is_idle() const { return writer_.unwritten() == 0; }
  bool is_congested() const { return writer_.unwritten() > 1 * MiB; }
  // The errno of the first write that failed, or 0.
  int write_error() const { return writer_.error(); }

 private:
  LineMerger& merger_for(int descriptor);

  // One if stdout and stderr lead to the same place, and so share its lines.
  std::vector<LineMerger> mergers_;
  OutputWriter writer_;
};

// Reads the launcher's input for a rank 0 that cannot inherit it, one piece at a time.
class InputRelay {
 public:
  explicit InputRelay(bool wanted) : read_from_(wanted ? 0 : never) {}

  void watch(Poller& poller, Receiver send);
  void resume() { read_from_ = 0; }

 private:
  Nanoseconds read_from_;
};

}  // namespace weft::launcher
