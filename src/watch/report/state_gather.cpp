#include "watch/report/state_gather.hpp"

namespace weft::watch {
namespace {

constexpr int fan_out = 16;
constexpr int most_queries = 32 * fan_out;  // from one rank, however many do not reply
constexpr os::Nanoseconds gather_timeout = 1800 * os::millisecond;
constexpr os::Nanoseconds relay_margin = 300 * os::millisecond;  // taken off the timeout at each tree level
constexpr os::Nanoseconds reply_timeout = 450 * os::millisecond;

bool is_digest_round(const GatherRequest& request) {
  return request.purpose <= GatherRequest::Purpose::flush;
}

}  // namespace

void StateGather::start(const GatherRequest& request, OnDone on_done, const std::set<int>& expected) {
  begin(request, {0, endpoint_.identity.size - 1}, gather_timeout, std::move(on_done), expected);
}

void StateGather::serve_relay(PackBuffer& query, QueryService::Requester requester) {
  const auto request = query.take<GatherRequest>();
  const auto ranks = query.take<Range>();
  const auto reply = [this, requester](const ReportTable& table) { queries_.reply(requester, table.pack()); };
  begin(request, ranks, query.take<os::Nanoseconds>(), reply, {});
}

void StateGather::reply_with_state(QueryService::Requester requester, const ReportTable& own,
                                   bool can_relay) {
  queries_.reply(requester, own.pack().put(can_relay));
}

void StateGather::begin(const GatherRequest& request, Range ranks, os::Nanoseconds time, OnDone on_done,
                        const std::set<int>& expected) {
  const auto subtree = std::make_shared<Subtree>(
      Subtree{request, endpoint_.scheduler.now() + time, std::move(on_done), expected});
  subtrees_.push_back(subtree);
  query_range(subtree, ranks);
  end_if_complete(subtree);
}

void StateGather::query_range(const SubtreePtr& subtree, Range ranks) {
  if (ranks.first > ranks.last) return;
  const auto each = static_cast<int>(divide_up(ranks.last - ranks.first + 1, fan_out));
  for (int first = ranks.first; first <= ranks.last; first += each) {
    Range branch{first, std::min(first + each - 1, ranks.last)};
    // A dead rank does nothing more, like one that is blocked.
    for (; branch.first <= branch.last && queries_.is_dead(branch.first); ++subtree->table.blocked_ranks)
      subtree->table.add({.kind = Row::Kind::dead, .text = "dead", .ranks = RankSet(branch.first++)});
    if (branch.first > branch.last) continue;
    if (++subtree->queries_sent <= most_queries &&
        queries_.send_query(branch.first, QueryKind::rank_state, PackBuffer().put(subtree->request),
                            [=, this](PackBuffer& reply) { on_rank_state(subtree, branch.first, reply); }))
      subtree->branches[branch.first] = {branch, endpoint_.scheduler.now()};
    else
      subtree->no_answer.add(branch);
  }
}

void StateGather::on_rank_state(const SubtreePtr& subtree, int rank, PackBuffer& reply) {
  if (!subtree->on_done) return;
  subtree->table.add(ReportTable::take(reply));
  subtree->no_answer = subtree->no_answer.without(RankSet(rank));
  const auto found = subtree->branches.find(rank);
  if (found == subtree->branches.end()) return;  // the reply is late, and the rank has been bypassed

  Branch& branch = found->second;
  ++branch.ranks.first;
  const os::Nanoseconds time = subtree->deadline - endpoint_.scheduler.now() - relay_margin;
  const auto on_relayed = [=, this](PackBuffer& rest) {
    if (!subtree->on_done) return;
    subtree->table.add(ReportTable::take(rest));
    subtree->branches.erase(rank);
    end_if_complete(subtree);
  };
  branch.is_relayed =
      reply.take<bool>() && subtree->is_wanted() && branch.ranks.first <= branch.ranks.last &&
      queries_.send_query(rank, QueryKind::relay,
                          PackBuffer().put(subtree->request).put(branch.ranks).put(time), on_relayed);
  if (!branch.is_relayed) bypass(subtree, rank);
  end_if_complete(subtree);
}

void StateGather::bypass(const SubtreePtr& subtree, int rank) {
  const Range rest{rank + 1, subtree->branches.at(rank).ranks.last};
  subtree->branches.erase(rank);
  if (!is_digest_round(subtree->request) && subtree->is_wanted()) query_range(subtree, rest);
}

void StateGather::tick() {
  const os::Nanoseconds now = endpoint_.scheduler.now();
  for (const SubtreePtr& subtree : std::list(subtrees_)) {
    // A digest round needs every reply, so it has no timeout.
    if (is_digest_round(subtree->request)) continue;
    for (const auto& [rank, branch] : std::map(subtree->branches)) {
      if (now >= subtree->deadline) {
        subtree->no_answer.add(branch.ranks);
        subtree->branches.erase(rank);
      } else if (!branch.is_relayed && now - branch.sent_at > reply_timeout) {
        subtree->no_answer.add(rank);
        bypass(subtree, rank);
      }
    }
    end_if_complete(subtree);
  }
}

void StateGather::query_expected(const SubtreePtr& subtree) {
  const os::Nanoseconds now = endpoint_.scheduler.now();
  subtree->deadline = now + gather_timeout;
  for (const int rank : std::exchange(subtree->expected, {})) {
    const auto shows_rank = [&](const Row& row) {
      return row.kind != Row::Kind::no_answer && row.ranks.contains(rank);
    };
    std::vector<Row>& rows = subtree->table.rows;
    if (std::any_of(rows.begin(), rows.end(), shows_rank)) continue;
    for (Row& row : rows)
      if (row.ranks.is_complete()) row.ranks = row.ranks.without(RankSet(rank));
    std::erase_if(rows, [](const Row& row) { return row.ranks.empty(); });
    if (queries_.send_query(rank, QueryKind::rank_state, PackBuffer().put(subtree->request),
                            [=, this](PackBuffer& reply) { on_rank_state(subtree, rank, reply); }))
      subtree->branches[rank] = {{rank, rank}, now, true};
  }
}

void StateGather::end_if_complete(const SubtreePtr& subtree) {
  if (!subtree->on_done || !subtree->branches.empty()) return;
  query_expected(subtree);
  if (!subtree->branches.empty()) return;
  if (!subtree->no_answer.empty())
    subtree->table.add({.kind = Row::Kind::no_answer,
                        .text = "no answer: outside MPI, or stopped",
                        .ranks = subtree->no_answer});
  subtrees_.remove(subtree);
  std::exchange(subtree->on_done, nullptr)(subtree->table);
}

}  // namespace weft::watch
