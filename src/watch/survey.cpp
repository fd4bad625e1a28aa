#include "watch/survey.hpp"

#include <algorithm>

namespace weft::watch {
namespace {

constexpr int fan_out = 16;
constexpr int most_questions = 32 * fan_out;  // from one rank, however many are silent
constexpr os::Nanoseconds survey_time = 1800 * os::millisecond;
constexpr os::Nanoseconds time_to_report = 300 * os::millisecond;  // kept back at each level
constexpr os::Nanoseconds time_to_answer = 450 * os::millisecond;

bool is_roll(const Brief& brief) { return brief.aim <= Brief::Aim::flush; }

}  // namespace

void Surveyor::start(const Brief& brief, Finish finish, const std::set<int>& expected) {
  begin(brief, {0, endpoint_.identity.size - 1}, survey_time, std::move(finish), expected);
}

void Surveyor::serve_relay(PackBuffer& question, Post::Asker asker) {
  const auto brief = question.take<Brief>();
  const auto ranks = question.take<Range>();
  begin(brief, ranks, question.take<os::Nanoseconds>(),
        [this, asker](const Picture& picture) {
          PackBuffer answer;
          picture.put(answer);
          post_.answer(asker, answer);
        },
        {});
}

void Surveyor::give_own_part(Post::Asker asker, const Picture& own, bool can_relay) {
  PackBuffer answer;
  own.put(answer);
  post_.answer(asker, answer.put(can_relay));
}

void Surveyor::begin(const Brief& brief, Range ranks, os::Nanoseconds time, Finish finish,
                     const std::set<int>& expected) {
  const auto leg =
      std::make_shared<Leg>(Leg{brief, endpoint_.scheduler.now() + time, std::move(finish), expected});
  legs_.push_back(leg);
  cover(leg, ranks);
  end_if_complete(leg);
}

void Surveyor::cover(const LegPtr& leg, Range ranks) {
  if (ranks.first > ranks.last) return;
  const auto each = static_cast<int>(divide_up(ranks.last - ranks.first + 1, fan_out));
  for (int first = ranks.first; first <= ranks.last; first += each) {
    const Range part{first, std::min(first + each - 1, ranks.last)};
    if (++leg->questions <= most_questions &&
        post_.ask(first, Topic::own_part, PackBuffer().put(leg->brief),
                  [=, this](PackBuffer& answer) { hear_first(leg, first, answer); }))
      leg->parts[first] = {part, endpoint_.scheduler.now()};
    else
      leg->silent.add(part);
  }
}

void Surveyor::hear_first(const LegPtr& leg, int rank, PackBuffer& answer) {
  if (!leg->finish) return;
  leg->picture.add(Picture::take(answer));
  leg->silent = leg->silent.without(RankSet(rank));
  const auto found = leg->parts.find(rank);
  if (found == leg->parts.end()) return;  // it is late, and has been gone round

  Part& part = found->second;
  ++part.ranks.first;
  const os::Nanoseconds time = leg->deadline - endpoint_.scheduler.now() - time_to_report;
  const auto hear_rest = [=, this](PackBuffer& rest) {
    if (!leg->finish) return;
    leg->picture.add(Picture::take(rest));
    leg->parts.erase(rank);
    end_if_complete(leg);
  };
  part.is_relayed =
      answer.take<bool>() && part.ranks.first <= part.ranks.last &&
      post_.ask(rank, Topic::relay, PackBuffer().put(leg->brief).put(part.ranks).put(time), hear_rest);
  if (!part.is_relayed) go_round(leg, rank);
  end_if_complete(leg);
}

void Surveyor::go_round(const LegPtr& leg, int rank) {
  const Range rest{rank + 1, leg->parts.at(rank).ranks.last};
  leg->parts.erase(rank);
  if (!is_roll(leg->brief)) cover(leg, rest);
}

void Surveyor::tend() {
  const os::Nanoseconds now = endpoint_.scheduler.now();
  for (const LegPtr& leg : std::list(legs_)) {
    // A roll is worth nothing without every answer, so it waits for them however slow the network is.
    if (is_roll(leg->brief)) continue;
    for (const auto& [rank, part] : std::map(leg->parts)) {
      if (now >= leg->deadline) {
        leg->silent.add(part.ranks);
        leg->parts.erase(rank);
      } else if (!part.is_relayed && now - part.asked_at > time_to_answer) {
        leg->silent.add(rank);
        go_round(leg, rank);
      }
    }
    end_if_complete(leg);
  }
}

void Surveyor::chase_expected(const LegPtr& leg) {
  const os::Nanoseconds now = endpoint_.scheduler.now();
  leg->deadline = now + survey_time;
  for (const int rank : std::exchange(leg->expected, {})) {
    const auto shows_rank = [&](const Row& row) {
      return row.kind != Row::Kind::silent && row.ranks.contains(rank);
    };
    std::vector<Row>& rows = leg->picture.rows;
    if (std::any_of(rows.begin(), rows.end(), shows_rank)) continue;
    for (Row& row : rows)
      if (row.ranks.is_whole()) row.ranks = row.ranks.without(RankSet(rank));
    std::erase_if(rows, [](const Row& row) { return row.ranks.empty(); });
    if (post_.ask(rank, Topic::own_part, PackBuffer().put(leg->brief),
                  [=, this](PackBuffer& answer) { hear_first(leg, rank, answer); }))
      leg->parts[rank] = {{rank, rank}, now, true};
  }
}

void Surveyor::end_if_complete(const LegPtr& leg) {
  if (!leg->finish || !leg->parts.empty()) return;
  chase_expected(leg);
  if (!leg->parts.empty()) return;
  if (!leg->silent.empty())
    leg->picture.add(
        {.kind = Row::Kind::silent, .text = "no answer: outside MPI, or stopped", .ranks = leg->silent});
  legs_.remove(leg);
  std::exchange(leg->finish, nullptr)(leg->picture);
}

}  // namespace weft::watch
