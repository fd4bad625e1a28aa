#include "launcher/console.hpp"

#include <sys/stat.h>

#include "base/error.hpp"

namespace weft::launcher {
namespace {

// What is typed while the job is in the background is for the shell.
bool is_in_background() {
  const pid_t foreground = ::tcgetpgrp(STDIN_FILENO);
  return foreground > 0 && foreground != ::getpgrp();
}

}  // namespace

Console::Console(const OutputFormat& format, const Plan& plan) : format_(format), plan_(plan) {
  struct stat files[3] = {};
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    ::fstat(descriptor, &files[descriptor]);
    if (descriptor == STDERR_FILENO && files[1].st_dev == files[2].st_dev &&
        files[1].st_ino == files[2].st_ino)
      break;
    const Nanoseconds max_wait = (::isatty(descriptor) ? 1 : 10) * os::second;
    mergers_.emplace_back(tagger(), max_wait,
                          [this](int to, std::string_view bytes) { writer_.write(to, bytes); });
  }
  print_xml_root("<mpirun>\n");
}

LineMerger::Tagger Console::tagger() const {
  if (format_.tag.empty() || format_.is_xml) return nullptr;
  return [this](LineMerger::Source source) {
    return expand_pattern(format_.tag, plan_, source.rank, source.descriptor,
                          (now() - started_at_) / os::second);
  };
}

void Console::print_xml_root(std::string_view tag) {
  if (!format_.is_xml) return;
  if (format_.files[0].empty() || format_.copies_files)
    writer_.write(STDOUT_FILENO, tag);
  else
    writer_.write_to_file(expand_pattern(format_.files[0], plan_, 0, STDOUT_FILENO, 0), tag);
}

LineMerger& Console::merger_for(int descriptor) {
  return descriptor == STDOUT_FILENO ? mergers_.front() : mergers_.back();
}

void Console::print(const Message& output) {
  const int descriptor = output.value == STDOUT_FILENO ? STDOUT_FILENO : STDERR_FILENO;
  if (format_.only_rank && output.rank != *format_.only_rank) return;
  const std::string xml = format_.is_xml ? as_xml(output.rank, descriptor, output.data) : "";
  const std::string_view bytes = format_.is_xml ? xml : output.data;
  const LineMerger::Source source{output.rank, format_.is_xml ? STDOUT_FILENO : descriptor};
  const std::string& file = format_.files[descriptor - STDOUT_FILENO];
  if (!file.empty()) print_to_file(expand_pattern(file, plan_, output.rank, descriptor, 0), source, bytes);
  if (file.empty() || format_.copies_files) merger_for(source.descriptor).add(source, bytes, now());
}

// A rank that prints nothing gets its file too, at the end of its stream, so that none is left from an
// earlier job.
void Console::print_to_file(const std::string& path, LineMerger::Source source, std::string_view bytes) {
  const auto write = [this, path](int, std::string_view text) { writer_.write_to_file(path, text); };
  const auto [file, is_new] = files_.try_emplace(path, tagger(), 10 * os::second, write);
  if (is_new) writer_.write_to_file(path, "");
  file->second.add(source, bytes, now());
  pending_files_.insert(&file->second);
}

void Console::say(std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  merger_for(STDERR_FILENO).add({-1, STDERR_FILENO}, fmt::format("weft: {}\n", text), now());
}

void Console::finish() {
  for (LineMerger& merger : mergers_) merger.finish();
  for (auto& file : files_) file.second.finish();
  print_xml_root("</mpirun>\n");
}

void Console::watch(Poller& poller) {
  // When congested, the ranks' output is not read, so an unfinished line has not really paused.
  const auto watch_merger = [&](LineMerger& merger) {
    if (!is_congested()) poller.at(merger.next_due(), [&merger] { merger.advance(now()); });
  };
  for (LineMerger& merger : mergers_) watch_merger(merger);
  std::erase_if(pending_files_, [](const LineMerger* merger) { return merger->next_due() == never; });
  for (LineMerger* merger : pending_files_) watch_merger(*merger);
  writer_.watch(poller);
}

InputRelay::InputRelay(const Plan& plan) {
  const std::vector<int>& ranks = plan.input_ranks;
  for (std::size_t range = 0; plan.relays_input && range + 1 < ranks.size(); range += 2)
    for (int rank = ranks[range]; rank <= ranks[range + 1] && rank < plan.placement.rank_count(); ++rank)
      nodes_.insert(plan.placement.node_of(rank));
}

void InputRelay::watch(Poller& poller, Receiver send) {
  if (nodes_.empty() || !awaited_.empty()) return;
  if (read_from_ > now()) return poller.at(read_from_, [] {});
  poller.on_readable(STDIN_FILENO, [this, send = std::move(send)] {
    if (is_in_background()) {
      read_from_ = now() + 200 * os::millisecond;
    } else if (const auto bytes = read_some(STDIN_FILENO)) {
      for (const int node : nodes_) send({.kind = Kind::input, .node = node, .data = *bytes});
      awaited_ = nodes_;
      if (bytes->empty()) nodes_.clear();
    }
  });
}

void InputRelay::resume(const Message& taken) {
  awaited_.erase(taken.node);
  if (taken.value != 0) nodes_.erase(taken.node);
}

}  // namespace weft::launcher
