#include "launcher/lines.hpp"

#include <algorithm>
#include <utility>

namespace weft::launcher {
namespace {

std::string tag_for(std::string pattern, int rank) {
  if (rank < 0) return "";
  for (std::size_t at = 0; (at = pattern.find("%r")) != std::string::npos;)
    pattern.replace(at, 2, std::to_string(rank));
  return pattern;
}

}  // namespace

LineMerger::LineMerger(std::string tag, Nanoseconds patience, Writer write)
    : tag_(std::move(tag)), patience_(patience), write_(std::move(write)) {}

void LineMerger::add(Source source, std::string_view bytes, Nanoseconds time) {
  if (bytes.empty() && !held_.contains(source) && unfinished_ != source) return;
  Held& held = held_[source];
  if (const std::size_t last = bytes.rfind('\n'); last != std::string_view::npos)
    held.whole_lines = held.text.size() + last + 1;
  held.text += bytes;
  held.since = time;
  held.ended = bytes.empty();
  held_bytes_ += std::ssize(bytes);
  if (!is_owned_) write(source, held, held.whole_lines);
  advance(time);
}

void LineMerger::advance(Nanoseconds time) {
  const bool was_owned = is_owned_;
  if (is_owned_ && serve_owner(time)) return;
  if (was_owned)
    for (auto& [source, held] : held_) write(source, held, held.whole_lines);
  for (auto& [source, held] : held_) {
    const bool is_due =
        time >= held.since + pause_before_showing || std::ssize(held.text) > longest_held_line;
    if (held.text.empty() || !(held.ended || is_due)) continue;
    write(source, held, held.text.size());
    if ((is_owned_ = !held.ended)) break;
  }
  std::erase_if(held_, [](const auto& entry) { return entry.second.text.empty(); });
}

// True while the owner keeps the stream.
bool LineMerger::serve_owner(Nanoseconds time) {
  bool ended = false;
  if (const auto found = held_.find(*unfinished_); found != held_.end()) {
    Held& held = found->second;
    write(found->first, held, held.whole_lines > 0 ? held.whole_lines : held.text.size());
    ended = held.ended;
    if (held.text.empty()) held_.erase(found);
  }
  is_owned_ = unfinished_ && !ended && !others_have_waited(time);
  if (!is_owned_) waiting_since_ = never;
  return is_owned_;
}

// Only whole lines count: breaking one unfinished line to show another would gain nothing.
bool LineMerger::others_have_waited(Nanoseconds time) {
  const auto has_line = [](const auto& entry) { return entry.second.whole_lines > 0; };
  if (waiting_since_ == never && std::any_of(held_.begin(), held_.end(), has_line)) waiting_since_ = time;
  return held_bytes_ > most_held || (waiting_since_ != never && time >= waiting_since_ + patience_);
}

Nanoseconds LineMerger::next_due() const {
  if (is_owned_) return waiting_since_ == never ? never : waiting_since_ + patience_;
  Nanoseconds due = never;
  for (const auto& [source, held] : held_) due = std::min(due, held.since + pause_before_showing);
  return due;
}

void LineMerger::finish() {
  if (is_owned_) held_[*unfinished_];
  for (auto& [source, held] : held_) held.ended = true;
  advance(0);
}

void LineMerger::write(Source source, Held& held, std::size_t count) {
  if (count == 0) return;
  if (unfinished_ && unfinished_ != source)
    write_(std::exchange(unfinished_, std::nullopt)->descriptor, "\n");
  const std::string tag = tag_for(tag_, source.rank);
  for (std::string_view rest(held.text.data(), count); !rest.empty();) {
    const std::size_t length = tag.empty() ? rest.size() : std::min(rest.find('\n'), rest.size() - 1) + 1;
    if (!unfinished_) write_(source.descriptor, tag);
    write_(source.descriptor, rest.substr(0, length));
    unfinished_ = rest[length - 1] == '\n' ? std::nullopt : std::optional(source);
    rest.remove_prefix(length);
  }
  held.text.erase(0, count);
  held.whole_lines = 0;
  held_bytes_ -= static_cast<Size>(count);
}

}  // namespace weft::launcher
