#include "watch/watch.hpp"

#include <algorithm>
#include <bit>

#include "watch/reports.hpp"
#include "watch/whereabouts.hpp"

namespace weft::watch {
namespace {

using Aim = Brief::Aim;

// Shorter stalls are common, and cost no message.
constexpr os::Nanoseconds first_question = 700 * os::millisecond;
constexpr os::Nanoseconds between_rolls = 1 * os::second;

}  // namespace

Watch::Watch(Endpoint& endpoint, Bootstrap& bootstrap)
    : endpoint_(endpoint),
      bootstrap_(bootstrap),
      neighbours_(bootstrap),
      post_(endpoint,
            [this](Topic topic, PackBuffer& question, Post::Asker asker) { serve(topic, question, asker); }),
      witness_(endpoint),
      inquiry_(endpoint, post_),
      surveyor_(endpoint, post_),
      next_tick_(endpoint.scheduler.now() + tick_time),
      stall_limit_(static_cast<os::Nanoseconds>(std::min(endpoint.settings.stall_time, 1e8) * os::second)) {
  if (Page* page = neighbours_.own()) endpoint.progress.keep_trail_in(page->trail);
  endpoint.progress.add_observer(*this);
}

void Watch::on_stall(const Call&, const Waitable&, os::Nanoseconds) {
  const os::Nanoseconds now = endpoint_.scheduler.now();
  if (now >= next_tick_ && now - endpoint_.progress.waits().front().since >= tick_time) tick(now);
  if (const auto knot = inquiry_.take_proof()) report_deadlock(*knot);
  if (verdict_) std::exchange(verdict_, nullptr)();
}

void Watch::on_fruitless_tests() {
  if (const os::Nanoseconds now = endpoint_.scheduler.now(); now >= next_tick_) tick(now);
  if (verdict_) std::exchange(verdict_, nullptr)();
}

void Watch::tick(os::Nanoseconds now) {
  next_tick_ = now + tick_time;
  if (const auto death = neighbours_.look_round(now)) end_job(1, *death);
  surveyor_.tend();
  const Observation seen = witness_.observe();
  publish(seen);
  if (seen.stall < first_question || !post_.is_asking() || seen.testimony.digest == condemned_) return;

  inquiry_.tend(seen);
  if (self() == 0 && endpoint_.identity.size > largest_without_precedence && seen.is_shut_in &&
      now >= next_roll_ && inquiry_.quiet(seen) >= suspicious_quiet)
    call_roll(Aim::roll, std::nullopt);
  if (stall_limit_ > 0 && seen.stall >= stall_limit_ + stagger() && seen.testimony.digest != pictured_ &&
      may_speak(Aim::stall))
    report_stall(seen);
}

void Watch::publish(const Observation& seen) {
  Page* page = neighbours_.own();
  if (!page) return;
  const Modules modules = loaded_modules();
  for (Wait& wait : endpoint_.progress.waits())
    if (wait.thread == std::this_thread::get_id()) wait.call.site = skip_bindings(modules, wait.call.site);
  if (seen.state == Observation::State::running) return;
  PackBuffer packed;
  whereabouts(endpoint_, seen, modules).put(packed);
  page->describe(packed.bytes(), endpoint_.scheduler.now());
}

void Watch::serve(Topic topic, PackBuffer& question, Post::Asker asker) {
  switch (topic) {
    case Topic::echo: return post_.answer(asker, {});
    case Topic::flush: return inquiry_.serve_flush(question, asker);
    case Topic::own_part: return serve_own_part(question.take<Brief>(), asker);
    case Topic::relay: return surveyor_.serve_relay(question, asker);
    case Topic::testimony: return inquiry_.testify(witness_.observe(), question, asker);
  }
}

void Watch::serve_own_part(const Brief& brief, Post::Asker asker) {
  const Observation seen = witness_.observe();
  Picture own;
  if (brief.aim == Aim::dispute)
    own = past_calls(endpoint_, brief.context, static_cast<int>(brief.turn), loaded_modules());
  else if (brief.aim > Aim::flush)
    own = whereabouts(endpoint_, seen, loaded_modules());
  own.shut_in = seen.is_shut_in;
  own.digest = scramble(seen.testimony.digest + precedence(self()));
  own.stall.add(seen.stall);

  if (brief.aim == Aim::flush && seen.is_shut_in)
    return post_.flush([](int) { return true; },
                       [=, this](bool is_flushed) {
                         surveyor_.give_own_part(asker, is_flushed ? own : Picture(), is_flushed);
                       });
  if (brief.aim <= Aim::flush) return surveyor_.give_own_part(asker, own, seen.is_shut_in);

  if (Floor& floor = floor_for(brief.aim); floor.is_speaking)
    own.speaker = self();
  else
    floor.hushed_until = endpoint_.scheduler.now() + time_to_speak;
  if (brief.aim == Aim::stall) pictured_ = seen.testimony.digest;
  if (brief.aim == Aim::deadlock && endpoint_.settings.deadlock == "warn")
    pictured_ = condemned_ = seen.testimony.digest;
  surveyor_.give_own_part(asker, own, seen.state != Observation::State::running);
}

// The sum of the digests is the same in all three rounds only if nothing has moved anywhere.
void Watch::call_roll(Aim aim, std::optional<std::uint64_t> digest_before) {
  next_roll_ = INT64_MAX;
  surveyor_.start({aim}, [=, this](const Picture& picture) {
    next_roll_ = endpoint_.scheduler.now() + between_rolls;
    if (picture.shut_in != endpoint_.identity.size ||
        picture.digest != digest_before.value_or(picture.digest))
      return;
    if (!digest_before)
      call_roll(Aim::flush, picture.digest);
    else if (aim == Aim::flush)
      call_roll(Aim::roll, picture.digest);
    else
      report_deadlock({});
  });
}

bool Watch::may_speak(Aim aim) {
  return !floor_for(aim).is_speaking && endpoint_.scheduler.now() >= floor_for(aim).hushed_until;
}

// However many ranks have the same news at once, about sixteen of them are first.
os::Nanoseconds Watch::stagger() const {
  const auto levels =
      static_cast<int>(std::bit_width(static_cast<unsigned>(endpoint_.identity.size - 1)) - 1) / 4;
  return std::max(levels - std::countl_zero(precedence(self())) / 4, 0) * (tick_time + tick_time / 2);
}

void Watch::survey_to_speak(const Brief& brief, const Surveyor::Finish& speak,
                            const std::set<int>& expected) {
  floor_for(brief.aim).is_speaking = true;
  const auto finish = [=, this](Picture& picture) {
    floor_for(brief.aim) = {false, endpoint_.scheduler.now() + time_to_speak};
    if (picture.speaker <= self()) verdict_ = [speak, picture]() mutable { speak(picture); };
  };
  surveyor_.start(brief, finish, expected);
}

void Watch::report_deadlock(const Knot& knot) {
  if (!may_speak(Aim::deadlock)) return;
  const auto speak = [this, knot](const Picture& picture) {
    const std::string report = deadlock_report(picture, knot, endpoint_.identity.size);
    if (endpoint_.settings.deadlock == "warn") return say(report);
    end_job(1, report);
  };
  survey_to_speak({Aim::deadlock}, speak, knot.members);
}

// Ranks that wait while others communicate are no stall. Each look makes the next one twice as far off.
void Watch::report_stall(const Observation& seen) {
  const os::Nanoseconds limit = std::exchange(stall_limit_, std::max(2 * stall_limit_, seen.stall));
  survey_to_speak({Aim::stall}, [this, limit](const Picture& picture) {
    if (picture.stall.least >= limit / 2)
      say(stall_report(picture));
    else
      pictured_ = 0;
  });
}

void Watch::retire(bool settles) {
  post_.stop_asking();
  if (settles)
    endpoint_.progress.wait_until(Awaited({Need::Kind::service}),
                                  [&] { return !post_.has_open_questions() || post_.has_lost_a_rank(); });
}

void Watch::note_left() {
  if (Page* page = neighbours_.own()) page->has_left = true;
}

}  // namespace weft::watch
