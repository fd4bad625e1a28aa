// Merges the output of many ranks into one stream in which their lines stay whole.
//
// Text is normally kept pending until its newline comes. A line that pauses, such as a prompt, or that grows
// very long is written unfinished. Its source then owns the stream until the line ends or the others have
// waited too long.
#pragma once

#include <compare>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "launcher/poller.hpp"

namespace weft::launcher {

class LineMerger {
 public:
  struct Source {
    int rank;  // negative for the launcher itself, which gets no tag
    int descriptor;
    auto operator<=>(const Source&) const = default;
  };
  using Writer = std::function<void(int descriptor, std::string_view bytes)>;

  // Gives the text that starts each line of a source. It may be null.
  using Tagger = std::function<std::string(Source)>;

  static constexpr Nanoseconds pause_before_showing = 100 * os::millisecond;
  static constexpr Size longest_pending_line = 1 * MiB;
  static constexpr Size most_pending = 64 * MiB;

  // Others wait at most `max_wait` for the owner.
  LineMerger(Tagger tag, Nanoseconds max_wait, Writer write);

  // Empty `bytes` mean that the source has ended.
  void add(Source source, std::string_view bytes, Nanoseconds time);
  // Writes what is due. Call it again at `next_due`.
  void advance(Nanoseconds time);
  Nanoseconds next_due() const;
  // Writes all that is pending.
  void finish();

 private:
  struct Pending {
    std::string text;
    Nanoseconds since;            // when `text` last grew
    std::size_t whole_lines = 0;  // the length of `text` up to its last newline
    bool ended = false;
  };

  bool serve_owner(Nanoseconds time);
  bool others_have_waited(Nanoseconds time);
  void write(Source source, Pending& pending, std::size_t count);

  Tagger tag_;
  Nanoseconds max_wait_;
  Writer write_;
  std::map<Source, Pending> pending_;
  Size pending_bytes_ = 0;
  std::optional<Source> unfinished_;  // the source of the last line written, if that has no newline yet
  bool is_owned_ = false;             // `unfinished_` owns the stream
  Nanoseconds waiting_since_ = never;
};

}  // namespace weft::launcher
