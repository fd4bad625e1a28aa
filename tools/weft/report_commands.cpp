// The hidden subcommands that the library and mpiexec run for their reports, through watch::run_tool.
#include <CLI/CLI.hpp>
#include <algorithm>

#include "os/files.hpp"
#include "os/local_socket.hpp"
#include "weft/job_status.hpp"
#include "weft/python_frames.hpp"
#include "weft/row_format.hpp"
#include "weft/stack_frames.hpp"
#include "weft/stack_table.hpp"
#include "weft/subcommand.hpp"

namespace weft::tool {
namespace {

// A report has a first line above its table and at most two below, and fits a screen of 30.
constexpr std::size_t most_table_lines = 27;

os::Received read_request() {
  os::Received request;
  for (;;) {
    os::Received piece = os::receive_with_descriptor(STDIN_FILENO, os::Blocking::yes).value();
    if (piece.bytes.empty()) return request;
    request.bytes += piece.bytes;
    if (piece.enclosed) request.enclosed = std::move(piece.enclosed);
  }
}

std::string report_table() {
  PackBuffer request(read_request().bytes);
  const bool with_times = request.take<bool>();
  const watch::RankSet focus = watch::RankSet::take(request);
  const watch::ReportTable table = watch::ReportTable::take(request);
  const std::string rows = format_rows(with_users_lines(table), focus, with_times);
  return rows + stacks_as_text(table, most_table_lines - std::min<std::size_t>(std::ranges::count(rows, '\n'),
                                                                               most_table_lines));
}

std::string call_stack_lines() { return stack_as_lines(read_request().bytes); }

std::string python_frames() {
  const os::Received request = read_request();
  return with_python_frames(request.bytes, {request.enclosed.get()});
}

std::string node_state() { return std::string(look_at_agents_ranks(::getppid()).pack().bytes()); }

template <std::string (*answer)()>
Subcommand::Action define_hidden(CLI::App& command) {
  command.group("");
  return [] { return os::write_all(STDOUT_FILENO, answer()) ? 0 : 1; };
}

const Subcommand report_table_subcommand("report-table", "Print a packed table of ranks",
                                         define_hidden<report_table>);
const Subcommand call_stack_subcommand("call-stack", "Print a call stack", define_hidden<call_stack_lines>);
const Subcommand python_frames_subcommand("python-frames", "Add Python's frames to a call stack",
                                          define_hidden<python_frames>);
const Subcommand node_state_subcommand("node-state", "Pack the state of the calling agent's ranks",
                                       define_hidden<node_state>);

}  // namespace
}  // namespace weft::tool
