// Decides, from what the agents report, why the job ended and with which status.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "launcher/plan.hpp"
#include "launcher/wire.hpp"

namespace weft::launcher {

class Outcome {
 public:
  explicit Outcome(const Plan& plan) : plan_(plan) {}

  // Takes messages of the kinds initialized, exited, failed, aborted and failed_late.
  void handle_message(const Message& message);
  // Records why the job must end, unless it has a cause already. `text` may be empty.
  void set_cause(int status, std::string text);
  // Records that a signal is ending the job. `text` then replaces the messages of ranks that die of it.
  void blame_signal(std::string text);

  // True if the job must end.
  bool is_fatal() const { return cause_.has_value(); }
  int exit_status() const;
  std::vector<std::string> explanation() const;

 private:
  struct Failure {
    int status;
    std::string text;
  };

  void check_init_counts();

  const Plan& plan_;
  std::optional<Failure> cause_;
  bool cause_is_abort_ = false;
  std::optional<Failure> late_;  // the first failure after MPI_Finalize, if it came before any cause
  std::optional<std::string> signal_;
  int most_inits_ = 0;
  int fewest_inits_ = std::numeric_limits<int>::max();  // among the ranks that have exited
  int rank_with_fewest_inits_ = 0;
};

}  // namespace weft::launcher
