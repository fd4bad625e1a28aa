// mpiexec's own standard streams, and the files for the ranks' output. A slow or stopped reader slows the
// ranks that print, and nothing else.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/lines.hpp"
#include "launcher/link.hpp"
#include "launcher/output_format.hpp"
#include "launcher/output_writer.hpp"

namespace weft::launcher {

class Console : NonMovable {
 public:
  Console(const OutputFormat& format, const Plan& plan);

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
  // The file of that write, if it had one.
  const std::string& failed_file() const { return writer_.failed_file(); }

 private:
  LineMerger& merger_for(int descriptor);
  LineMerger::Tagger tagger() const;
  void print_to_file(const std::string& path, LineMerger::Source source, std::string_view bytes);
  void print_xml_root(std::string_view tag);

  const OutputFormat& format_;
  const Plan& plan_;
  const Nanoseconds started_at_ = now();
  // One for stdout and one for stderr, or one for both if they are the same file.
  std::vector<LineMerger> mergers_;
  std::map<std::string, LineMerger> files_;  // by path
  std::set<LineMerger*> pending_files_;      // those that hold text back
  OutputWriter writer_;
};

// Forwards mpiexec's input to ranks that cannot inherit it. It reads a piece when all have taken the last.
class InputRelay {
 public:
  explicit InputRelay(const Plan& plan);

  void watch(Poller& poller, Receiver send);
  // Takes a message of Kind::input_taken.
  void resume(const Message& taken);

 private:
  std::set<int> nodes_;    // on which ranks still read
  std::set<int> awaited_;  // those of them that have not taken the last piece
  Nanoseconds read_from_ = 0;
};

}  // namespace weft::launcher
