// A table of what the ranks of a job are doing. Ranks in the same state share a row, so the table does not
// grow with the job.
#pragma once

#include "os/scheduler.hpp"
#include "watch/report/rank_set.hpp"
#include "watch/status/call_sites.hpp"

namespace weft::watch {

// Placeholders in Row::text for the values in which the ranks of one row may differ.
inline constexpr char peers_placeholder = '\1';
inline constexpr char tags_placeholder = '\2';
inline constexpr char bytes_placeholder = '\3';

struct ValueRange {
  void add(Size value) { add({value, value}); }
  void add(const ValueRange& other) { *this = {std::min(least, other.least), std::max(most, other.most)}; }
  bool is_one_value() const { return least == most; }

  Size least = INT64_MAX, most = INT64_MIN;
};

struct Row {
  enum class Kind : std::uint8_t {
    waiting,
    polling,  // in a loop of MPI_Test, MPI_Iprobe or the like
    running,
    no_answer,
    stopped,
    finished,
    dead,
    hint,       // a likely cause, printed below the table
    past_call,  // the arguments of collective call number `sequence`
  };

  // `text` with its placeholders filled in.
  std::string words() const;

  Kind kind = Kind::waiting;
  std::string text;
  std::string site;
  Size sequence = 0;

  RankSet ranks;
  RankSet peers;    // as ranks of the call's communicator
  RankSet awaited;  // as ranks of MPI_COMM_WORLD
  RankSet members;  // of the collective call, if it synchronises all of them
  ValueRange tags, bytes;
  ValueRange offset;  // the peer's rank minus the rank's own, modulo the communicator's size
  ValueRange time;    // spent in this state
  std::string stack;  // see call_sites.hpp; it begins with `site` unless the rank has left that call
};

struct ReportTable {
  // Rows beyond half of `most_rows` lose their stacks, and those beyond `most_rows` are merged into one.
  void add(const Row& row, std::size_t most_rows = 48);
  void add(const ReportTable& other);

  PackBuffer pack() const;
  static ReportTable take(PackBuffer& packed);

  std::vector<Row> rows;
  Size blocked_ranks = 0;    // see Observation::is_blocked
  std::uint64_t digest = 0;  // the sum of the ranks' state digests
  ValueRange stall;          // Observation::stall of the ranks that replied
  int reporter = -1;         // the highest rank that is a candidate to print the report
};

// "0.3 s", "12 s", "5 min", "2.5 h"
std::string duration_words(os::Nanoseconds time);
// Shortens the user's text, such as a communicator's name, and replaces its control characters.
std::string printable(std::string_view text);

}  // namespace weft::watch
