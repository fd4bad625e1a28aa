// Watches over one process's waits, and tells the user why a job is stuck or has to end.
//
// It acts only in waits that have lasted, and when it is asked. A knot of a few ranks is found by the
// inquiry. A larger one is proven once it holds the whole job: rank 0 calls a roll, has all links flushed
// and calls the roll again. Whoever has a proof then surveys the job for the report.
#pragma once

#include "watch/inquiry.hpp"
#include "watch/neighbours.hpp"
#include "watch/survey.hpp"

namespace weft::watch {

class Watch final : StallObserver, Pinned {
 public:
  // Before the network is opened, so that no question is missed.
  Watch(Endpoint& endpoint, Bootstrap& bootstrap);

  // Ends the job for an error in the current call, with what else can be found out about it.
  [[noreturn]] void fail_job(const std::string& message);
  // Ends the job with just these words.
  [[noreturn]] void end_job(int exit_status, std::string_view message);
  // For a process that exits without MPI_Finalize. It returns if the launcher will tell of that.
  void on_early_exit(int exit_status);

  // Ranks may from now on leave the job without waiting for each other.
  void expect_departures() { post_.avoid_strangers(); }
  void note_leaving() { witness_.note_leaving(); }
  // Asks nothing more. If `settles`, waits for the open answers, so that no link is left half made.
  void retire(bool settles);
  void note_left();

 private:
  // A little less than the longest sleep, so that no tick is skipped.
  static constexpr os::Nanoseconds tick_time = 200 * os::millisecond;
  // For another rank to survey the job and end it.
  static constexpr os::Nanoseconds time_to_speak = 6 * os::second;

  // Of ranks that set out to speak together, each meets the others; one that has been asked does not set out.
  struct Floor {
    bool is_speaking = false;
    os::Nanoseconds hushed_until = 0;
  };

  void on_stall(const Call& call, const Waitable& what, os::Nanoseconds idle) override;
  void on_fruitless_tests() override;
  void tick(os::Nanoseconds now);
  void publish(const Observation& seen);
  void serve(Topic topic, PackBuffer& question, Post::Asker asker);
  void serve_own_part(const Brief& brief, Post::Asker asker);

  void call_roll(Brief::Aim aim, std::optional<std::uint64_t> digest_before);
  void report_deadlock(const Knot& knot);
  void report_stall(const Observation& seen);
  std::optional<std::string> explain_dispute(const Dispute& dispute);
  void await_first_cause();
  void survey_to_speak(const Brief& brief, const Surveyor::Finish& speak, const std::set<int>& expected = {});
  Floor& floor_for(Brief::Aim aim) { return aim == Brief::Aim::stall ? stall_floor_ : verdict_floor_; }
  bool may_speak(Brief::Aim aim);
  os::Nanoseconds stagger() const;
  int self() const { return endpoint_.identity.self.rank; }

  Endpoint& endpoint_;
  Bootstrap& bootstrap_;
  Neighbours neighbours_;
  Post post_;
  Witness witness_;
  Inquiry inquiry_;
  Surveyor surveyor_;

  os::Nanoseconds next_roll_ = 0;
  os::Nanoseconds next_tick_;
  os::Nanoseconds stall_limit_;
  Floor stall_floor_, verdict_floor_;
  std::uint64_t pictured_ = 0;     // the digest of the stall that the user has been shown
  std::uint64_t condemned_ = 0;    // and of the deadlock
  std::function<void()> verdict_;  // to be carried out between polls
};

}  // namespace weft::watch
