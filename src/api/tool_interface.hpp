// The state behind MPI_T: the settings as control variables, and the counters as performance variables.
#pragma once

#include "api/state.hpp"

namespace weft::api {

struct TypedBytes {
  TypeId type;
  std::string bytes;
};

struct ControlVariable {
  const char* name;
  const char* description;
  TypedBytes value;

  int count() const { return value.type == TypeId::mpi_char ? static_cast<int>(value.bytes.size()) : 1; }
};

struct PerformanceVariable {
  const char* name;
  const char* description;
  bool is_counter;  // a counter starts at 0 when its handle is made; any other variable is a level
  Size (*measure)(Process&);

  int variable_class() const { return is_counter ? abi.t_pvar_class_counter : abi.t_pvar_class_level; }
  Size value(State& state) const { return state.is_running() ? measure(state.process()) : 0; }
};

std::vector<ControlVariable> control_variables(const Settings& settings);
std::span<const PerformanceVariable> performance_variables();

struct ToolInterface final : Subsystem {
  struct Reading {
    const PerformanceVariable* variable;
    Size origin;  // the count when the handle was made; 0 for a level
  };
  using Session = std::map<Handle, Reading>;

  int initializations = 0;
  bool wants_threads = false;
  Handle next_handle = 2;  // above the null handles and MPI_T_PVAR_ALL_HANDLES
  std::vector<ControlVariable> controls;
  std::map<Handle, int> control_handles;
  std::map<Handle, Session> sessions;
};

inline ToolInterface& tools_of(State& state) { return state.subsystem<ToolInterface>(); }

}  // namespace weft::api
