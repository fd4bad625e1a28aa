// Gathers a picture of the whole job along a tree.
//
// A range of ranks is cut into a few parts. The first rank of each is asked about itself, and if it is
// waiting anyway, it goes on to survey the rest of its part. Where it is busy or silent, the asker does.
#pragma once

#include <list>
#include <memory>
#include <set>

#include "watch/picture.hpp"
#include "watch/post.hpp"

namespace weft::watch {

struct Brief {
  enum class Aim : std::uint64_t {
    roll,   // only who is shut in; it gives up on a part whose first rank is not
    flush,  // a roll in which each rank first flushes its links
    deadlock,
    stall,
    dispute,
  };

  Aim aim;
  ContextId context{};  // of a dispute
  Size turn = 0;
};

class Surveyor : Pinned {
 public:
  using Finish = std::function<void(Picture&)>;

  Surveyor(Endpoint& endpoint, Post& post) : endpoint_(endpoint), post_(post) {}

  // The ranks of `expected` are known to be there. They are asked directly if the tree misses them.
  void start(const Brief& brief, Finish finish, const std::set<int>& expected = {});
  // Several times a second, for the time limits.
  void tend();

  // The answer to Topic::own_part, whose question is a Brief.
  void give_own_part(Post::Asker asker, const Picture& own, bool can_relay);
  void serve_relay(PackBuffer& question, Post::Asker asker);

 private:
  using Range = RankSet::Range;
  struct Part {
    Range ranks;  // those that are not accounted for
    os::Nanoseconds asked_at;
    bool is_relayed = false;  // or for another reason not to be gone round
  };
  // This rank's share of one survey.
  struct Leg {
    Brief brief;
    os::Nanoseconds deadline;  // unless it is a roll
    Finish finish;             // empty once it is over
    std::set<int> expected;
    Picture picture;
    std::map<int, Part> parts;  // by the rank that was asked
    RankSet silent;
    int questions = 0;
  };
  using LegPtr = std::shared_ptr<Leg>;

  void begin(const Brief& brief, Range ranks, os::Nanoseconds time, Finish finish,
             const std::set<int>& expected);
  void cover(const LegPtr& leg, Range ranks);
  void hear_first(const LegPtr& leg, int rank, PackBuffer& answer);
  void go_round(const LegPtr& leg, int rank);
  void chase_expected(const LegPtr& leg);
  void end_if_complete(const LegPtr& leg);

  Endpoint& endpoint_;
  Post& post_;
  std::list<LegPtr> legs_;
};

}  // namespace weft::watch
