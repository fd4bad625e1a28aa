// Where the ranks of a job are. Ranks that do alike share a row, so its size does not depend on the job's.
#pragma once

#include <climits>
#include <optional>
#include <string>
#include <vector>

#include "os/scheduler.hpp"
#include "watch/rank_set.hpp"
#include "watch/record/sites.hpp"

namespace weft::watch {

// What the ranks of a row may differ in. Each stands in Row::text for the member of that name.
inline constexpr char peers_blank = '\1';
inline constexpr char tags_blank = '\2';
inline constexpr char bytes_blank = '\3';

struct Spread {
  void add(Size value) { add({value, value}); }
  void add(const Spread& other) { *this = {std::min(least, other.least), std::max(most, other.most)}; }
  bool is_one_value() const { return least == most; }

  Size least = INT64_MAX, most = INT64_MIN;
};

struct Row {
  enum class Kind : std::uint8_t {
    waiting,
    polling,  // in a loop of MPI_Test or its kin
    running,
    silent,  // it did not answer
    stopped,
    finished,
    hint,       // a sentence about the ranks, for below the table
    past_call,  // how they made collective call number `turn`
  };

  // `text` with its blanks filled in.
  std::string words() const;

  Kind kind = Kind::waiting;
  std::string text;
  std::string site;
  Size turn = 0;

  RankSet ranks;
  RankSet peers;    // as the program numbers them
  RankSet awaited;  // in the job
  RankSet members;  // of the collective call, if none can leave it before all have come
  Spread tags, bytes;
  Spread step;  // from each rank to its peer, round the communicator
  Spread time;  // spent there
};

struct Picture {
  // Rows beyond `most_rows` are lumped together.
  void add(const Row& row, std::size_t most_rows = 48);
  void add(const Picture& other);

  void put(PackBuffer& packed) const;
  static Picture take(PackBuffer& packed);

  // The rows and then the hints, indented, in at most 25 lines. Rows with ranks of `focus` are never left
  // out.
  std::string table(const SourceLines& lines, const RankSet& focus, bool with_times) const;
  // The keys for `look_up`.
  SourceLines sites() const;
  // What a row's ranks are doing, with whom they miss if that can be told from the other rows.
  std::string activity(const Row& row) const;

  std::vector<Row> rows;
  Size shut_in = 0;          // ranks that only another rank of the job can bring out of their wait
  std::uint64_t digest = 0;  // the sum of theirs
  Spread stall;              // for how long nothing has moved, over all that answered
  int speaker = -1;          // of those that have set out to tell the user, the one that shall
};

// "0.3 s", "12 s", "5 min", "2.5 h"
std::string duration_words(os::Nanoseconds time);
// Text of the user's, such as a communicator's name, made fit for one line of a report.
std::string printable(std::string_view text);

}  // namespace weft::watch
