// Proves a deadlock among some ranks, whatever the others are doing.
//
// A rank that waits keeps asking those that it waits for, and so learns how long ago any of them showed
// life. When that is long, it follows their testimonies further, to ranks of lower precedence only: each
// knot is then explored by one of its members, and most ranks ask nobody new.
//
// Testimonies are of different moments, so a knot is only a suspicion. It becomes proof when every member
// has flushed its links to the others, and after that still gives the same digest: nothing was on its way,
// and none of them has sent anything since.
#pragma once

#include <memory>

#include "watch/post.hpp"
#include "watch/witness.hpp"

namespace weft::watch {

// Orders the ranks in a way that has nothing to do with how programs arrange them.
constexpr std::uint64_t precedence(int rank) { return scramble(static_cast<std::uint64_t>(rank) + 1); }

// In a job of up to this size, every rank may ask every other, and so misses no knot.
inline constexpr int largest_without_precedence = 16;

// With no sign of life for this long, a deadlock is worth looking for.
inline constexpr os::Nanoseconds suspicious_quiet = 1250 * os::millisecond;

class Inquiry : Pinned {
 public:
  Inquiry(Endpoint& endpoint, Post& post) : endpoint_(endpoint), post_(post) {}

  // Several times a second during a wait.
  void tend(const Observation& own);
  os::Nanoseconds quiet(const Observation& own) const;
  // A knot that holds this rank for good; given out once.
  std::optional<Knot> take_proof() { return std::exchange(proven_, std::nullopt); }

  void testify(Observation own, PackBuffer& question, Post::Asker asker);
  void serve_flush(PackBuffer& question, Post::Asker asker);

 private:
  struct Suspicion {
    Knot knot;
    std::map<int, std::uint64_t> digests;
    os::Nanoseconds since;
    std::size_t awaited = 0;
  };

  bool is_as_before(int rank, const Testimony& testimony) const;
  bool may_explore(int rank) const;
  std::set<int> witnesses() const;
  void question(int rank);
  void hear(int rank, Testimony testimony);
  void weigh();
  void ask_members(const std::shared_ptr<Suspicion>& suspicion, Topic topic);
  os::Nanoseconds patience() const;
  os::Nanoseconds quiet_of(int rank) const;
  int self() const { return endpoint_.identity.self.rank; }

  Endpoint& endpoint_;
  Post& post_;
  Testimonies heard_;  // with this rank's own; `quiet` is as of `heard_at_`
  std::map<int, os::Nanoseconds> heard_at_;
  std::map<int, os::Nanoseconds> asked_at_;  // of those that have not answered yet
  os::Nanoseconds slowest_trip_ = 0;         // of a question and its answer, during this wait
  std::shared_ptr<Suspicion> suspicion_;
  std::optional<Knot> proven_;
};

}  // namespace weft::watch
