// Merges the output of many ranks into one stream in which their lines stay whole.
//
// A line is normally held until its newline comes. One that pauses, such as a prompt, or grows very long is
// shown unfinished, and then has the stream to itself until it ends or has kept the others waiting too long.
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

  static constexpr Nanoseconds pause_before_showing = 100 * os::millisecond;
  static constexpr Size longest_held_line = 1 * MiB;
  static constexpr Size most_held = 64 * MiB;

  // `tag` starts each line, with %r replaced by the rank. `patience` is how long others wait for a line.
  LineMerger(std::string tag, Nanoseconds patience, Writer write);

  // No bytes mean that the source has ended.
  void add(Source source, std::string_view bytes, Nanoseconds time);
  // Writes what is due. Call it again at `next_due`.
  void advance(Nanoseconds time);
  Nanoseconds next_due() const;
  // Writes all that is held.
  void finish();

 private:
  struct Held {
    std::string text;
    Nanoseconds since;            // when `text` last grew
    std::size_t whole_lines = 0;  // the length of `text` up to its last newline
    bool ended = false;
  };

  bool serve_owner(Nanoseconds time);
  bool others_have_waited(Nanoseconds time);
  void write(Source source, Held& held, std::size_t count);

  std::string tag_;
  Nanoseconds patience_;
  Writer write_;
  std::map<Source, Held> held_;
  Size held_bytes_ = 0;
  std::optional<Source> unfinished_;  // wrote the last byte, which was no newline
  bool is_owned_ = false;             // the others wait for that line
  Nanoseconds waiting_since_ = never;
};

}  // namespace weft::launcher
