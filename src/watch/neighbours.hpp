// This rank's status page, and what it reads in those of its node.
#pragma once

#include <optional>
#include <string>

#include "watch/last_words.hpp"
#include "watch/record/page.hpp"

namespace weft::watch {

class Neighbours : Pinned {
 public:
  explicit Neighbours(const Bootstrap& bootstrap);

  // Null if the node has no memory for pages.
  Page* own() const { return pages_.count() > 0 ? &pages_[index_] : nullptr; }

  // Looks at a few more of the node's ranks each time. Under a launcher that says nothing of a rank's death,
  // gives the report on one that has been gone since the last time.
  std::optional<std::string> look_round(os::Nanoseconds now);
  // The same at once, for any of them.
  std::optional<std::string> find_dead() const;
  // "rank 2 on node7 WHAT", and its last calls.
  static std::string obituary(const Page& page, std::string_view what, const std::string& weft_tool);

  bool claim_floor() { return pages_.claim_floor(); }
  // True if a rank of the node has crashed, and has said so itself.
  bool have_heard_last_words() const { return pages_.count() > 0 && pages_[0].has_last_words; }

 private:
  bool is_dead(const Page& page) const;

  const bool is_supervised_;
  const int index_;
  const Pages pages_;
  std::optional<LastWords> last_words_;
  int next_;
  bool has_seen_death_ = false;
};

}  // namespace weft::watch
