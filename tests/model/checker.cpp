#include "model/checker.hpp"

#include <sys/syscall.h>

#include <array>
#include <cstring>
#include <map>
#include <ostream>
#include <relacy/relacy.hpp>

namespace model {
namespace {

// All are made before the threads start, so each holds its word's difference from the first value.
struct Cell {
  rl::atomic<std::uint64_t> changes{0};
  std::uint64_t first = 0, latest = 0;
};

std::unique_ptr<Scenario> (*make_scenario)();

struct Execution : rl::test_suite<Execution, 3> {
  static inline Execution* current;

  void before() {
    current = this;
    scenario = make_scenario();
  }
  void thread(unsigned index) const { scenario->run(static_cast<int>(index)); }
  void after() { scenario.reset(); }

  std::array<Cell, 96> cells;
  std::size_t cells_used = 0;
  std::map<const void*, Cell*> cell_at;
  std::map<const void*, rl::var<int>> variables;
  std::unique_ptr<Scenario> scenario;
};

// Memory always holds the latest value. If it differs, a plain store has been made, and the word starts
// afresh.
Cell& cell_of(Word word) {
  std::uint64_t value = 0;
  std::memcpy(&value, word.place, word.size);
  Cell*& cell = Execution::current->cell_at[word.place];
  if (!cell || cell->latest != value) {
    cell = &Execution::current->cells.at(Execution::current->cells_used++);
    cell->first = cell->latest = value;
  }
  return *cell;
}

void set_latest(Cell& cell, Word word, std::uint64_t value) {
  cell.latest = value;
  std::memcpy(word.place, &value, word.size);
}

rl::memory_order translated(std::memory_order order) {
  switch (order) {
    case std::memory_order::relaxed: return rl::mo_relaxed;
    case std::memory_order::consume:
    case std::memory_order::acquire: return rl::mo_acquire;
    case std::memory_order::release: return rl::mo_release;
    case std::memory_order::acq_rel: return rl::mo_acq_rel;
    default: return rl::mo_seq_cst;
  }
}

}  // namespace

bool holds(std::unique_ptr<Scenario> (*make)(), int executions, bool is_quiet) {
  make_scenario = make;
  std::ostream nowhere(nullptr);
  rl::test_params parameters;
  parameters.iteration_count = executions;
  parameters.execution_depth_limit = 100'000;
  parameters.progress_stream = &nowhere;
  if (is_quiet) parameters.output_stream = &nowhere;
  return rl::simulate<Execution>(parameters);
}

void require(bool condition, const char* what) {
  if (!condition) rl::ctx().fail_test(what, rl::test_result_user_assert_failed, RL_INFO);
}

int this_thread() { return static_cast<int>(rl::thread_index()); }
void yield() { rl::yield(1, RL_INFO); }
void fence_all_threads() { rl::systemwide_fence(RL_INFO); }

void note_read(const void* place) { Execution::current->variables[place](RL_INFO).load(); }
void note_write(const void* place) { Execution::current->variables[place](RL_INFO).store(0); }

std::uint64_t load(Word word, std::memory_order order) {
  const Cell& cell = cell_of(word);
  return cell.changes.load(translated(order), RL_INFO) ^ cell.first;
}

void store(Word word, std::uint64_t value, std::memory_order order) {
  Cell& cell = cell_of(word);
  cell.changes.store(value ^ cell.first, translated(order), RL_INFO);
  set_latest(cell, word, value);
}

bool compare_exchange(Word word, std::uint64_t& expected, std::uint64_t value, std::memory_order order) {
  Cell& cell = cell_of(word);
  std::uint64_t found = expected ^ cell.first;
  const bool is_done =
      cell.changes.compare_exchange_strong(found, value ^ cell.first, translated(order), RL_INFO);
  if (is_done) set_latest(cell, word, value);
  expected = found ^ cell.first;
  return is_done;
}

}  // namespace model

extern "C" {

long __real_syscall(long, ...);

long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
  if (number != SYS_membarrier) return __real_syscall(number, a, b, c, d, e, f);
  model::fence_all_threads();
  return 0;
}
}
