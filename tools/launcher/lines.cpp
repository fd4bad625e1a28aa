#include "launcher/lines.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

namespace weft::launcher {

LineMerger::LineMerger(Tagger tag, Nanoseconds max_wait, Writer write)
    : tag_(std::move(tag)), max_wait_(max_wait), write_(std::move(write)) {}

void LineMerger::add(Source source, std::string_view bytes, Nanoseconds time) {
  if (bytes.empty() && !pending_.contains(source) && unfinished_ != source) return;
  Pending& pending = pending_[source];
  if (const std::size_t last = bytes.rfind('\n'); last != std::string_view::npos)
    pending.whole_lines = pending.text.size() + last + 1;
  pending.text += bytes;
  pending.since = time;
  pending.ended = bytes.empty();
  pending_bytes_ += std::ssize(bytes);
  if (!is_owned_) write(source, pending, pending.whole_lines);
  advance(time);
}

void LineMerger::advance(Nanoseconds time) {
  const bool was_owned = is_owned_;
  if (is_owned_ && serve_owner(time)) return;
  if (was_owned)
    for (auto& [source, pending] : pending_) write(source, pending, pending.whole_lines);
  for (auto& [source, pending] : pending_) {
    const bool is_due =
        time >= pending.since + pause_before_showing || std::ssize(pending.text) > longest_pending_line;
    if (pending.text.empty() || !(pending.ended || is_due)) continue;
    write(source, pending, pending.text.size());
    if ((is_owned_ = !pending.ended)) break;
  }
  std::erase_if(pending_, [](const auto& entry) { return entry.second.text.empty(); });
}

// Writes the owner's text. True if it still owns the stream.
bool LineMerger::serve_owner(Nanoseconds time) {
  assert(is_owned_ && unfinished_);
  bool ended = false;
  if (const auto found = pending_.find(*unfinished_); found != pending_.end()) {
    Pending& pending = found->second;
    write(found->first, pending, pending.whole_lines > 0 ? pending.whole_lines : pending.text.size());
    ended = pending.ended;
    if (pending.text.empty()) pending_.erase(found);
  }
  is_owned_ = unfinished_ && !ended && !others_have_waited(time);
  if (!is_owned_) waiting_since_ = never;
  return is_owned_;
}

// Only whole lines count: breaking one unfinished line to show another would gain nothing.
bool LineMerger::others_have_waited(Nanoseconds time) {
  const auto has_line = [](const auto& entry) { return entry.second.whole_lines > 0; };
  if (waiting_since_ == never && std::any_of(pending_.begin(), pending_.end(), has_line))
    waiting_since_ = time;
  return pending_bytes_ > most_pending || (waiting_since_ != never && time >= waiting_since_ + max_wait_);
}

Nanoseconds LineMerger::next_due() const {
  if (is_owned_) return waiting_since_ == never ? never : waiting_since_ + max_wait_;
  Nanoseconds due = never;
  for (const auto& [source, pending] : pending_) due = std::min(due, pending.since + pause_before_showing);
  return due;
}

void LineMerger::finish() {
  if (is_owned_) pending_[*unfinished_];
  for (auto& [source, pending] : pending_) pending.ended = true;
  advance(0);
}

void LineMerger::write(Source source, Pending& pending, std::size_t count) {
  assert(count == 0 || count == pending.whole_lines || count == pending.text.size());
  if (count == 0) return;
  if (unfinished_ && unfinished_ != source)
    write_(std::exchange(unfinished_, std::nullopt)->descriptor, "\n");
  const std::string tag = tag_ && source.rank >= 0 ? tag_(source) : "";
  for (std::string_view rest(pending.text.data(), count); !rest.empty();) {
    const std::size_t length = tag.empty() ? rest.size() : std::min(rest.find('\n'), rest.size() - 1) + 1;
    if (!unfinished_) write_(source.descriptor, tag);
    write_(source.descriptor, rest.substr(0, length));
    unfinished_ = rest[length - 1] == '\n' ? std::nullopt : std::optional(source);
    rest.remove_prefix(length);
  }
  pending.text.erase(0, count);
  pending.whole_lines = 0;
  pending_bytes_ -= static_cast<Size>(count);
}

}  // namespace weft::launcher
