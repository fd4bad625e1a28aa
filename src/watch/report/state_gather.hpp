// Gathers a ReportTable of the whole job along a tree that works around ranks which do not reply.
//
// A range of ranks is cut into a few branches, and the first rank of each is queried for its own state. If
// that rank is waiting anyway, it relays: it gathers the rest of its branch in the same way. If it is busy or
// does not reply, the rank that queried it gathers the rest.
#pragma once

#include <list>
#include <memory>
#include <set>

#include "watch/query_service.hpp"
#include "watch/report/table.hpp"

namespace weft::watch {

struct GatherRequest {
  enum class Purpose : std::uint64_t {
    digest_only,  // no rows; a branch is skipped if its first rank is not blocked
    flush,        // the same, but each rank first flushes its links
    deadlock,
    stall,
    dispute,
  };

  Purpose purpose;
  ContextId context{};  // with `sequence`, the collective call of a mismatch
  Size sequence = 0;
  Size candidate = 0;  // the rank that would print the report
};

class StateGather : NonMovable {
 public:
  using OnDone = std::function<void(ReportTable&)>;

  StateGather(Endpoint& endpoint, QueryService& queries) : endpoint_(endpoint), queries_(queries) {}

  // The ranks in `expected` are known to be inside MPI, and are queried directly if the tree misses them.
  void start(const GatherRequest& request, OnDone on_done, const std::set<int>& expected = {});
  // Called several times a second, to apply the timeouts.
  void tick();

  // Replies to QueryKind::rank_state.
  void reply_with_state(QueryService::Requester requester, const ReportTable& own, bool can_relay);
  void serve_relay(PackBuffer& query, QueryService::Requester requester);

 private:
  using Range = RankSet::Range;
  struct Branch {
    Range ranks;  // the ranks whose state is still missing
    os::Nanoseconds sent_at;
    bool is_relayed = false;  // then the branch is not bypassed when its first rank is slow
  };
  // The range of ranks that this rank gathers, in one gather.
  struct Subtree {
    // False once it is known that a higher candidate gathers too, and so will print.
    bool is_wanted() const { return table.reporter <= request.candidate; }

    GatherRequest request;
    os::Nanoseconds deadline;  // a digest round has none
    OnDone on_done;            // empty once it has been called
    std::set<int> expected;
    ReportTable table;
    std::map<int, Branch> branches;  // by their first ranks
    RankSet no_answer;
    int queries_sent = 0;
  };
  using SubtreePtr = std::shared_ptr<Subtree>;

  void begin(const GatherRequest& request, Range ranks, os::Nanoseconds time, OnDone on_done,
             const std::set<int>& expected);
  void query_range(const SubtreePtr& subtree, Range ranks);
  void on_rank_state(const SubtreePtr& subtree, int rank, PackBuffer& reply);
  void bypass(const SubtreePtr& subtree, int rank);
  void query_expected(const SubtreePtr& subtree);
  void end_if_complete(const SubtreePtr& subtree);

  Endpoint& endpoint_;
  QueryService& queries_;
  std::list<SubtreePtr> subtrees_;
};

}  // namespace weft::watch
