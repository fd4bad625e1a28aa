#include "api/calls/tool_variables.hpp"

#include <numeric>

#include "api/calls/helpers.hpp"

namespace weft::api::calls {
namespace {

constexpr std::string_view category_name = "weft";

int output(MaybeOut out, Size value) {
  out = value;
  return out ? abi.success : abi.t_err_invalid;
}

template <class Variables, class Matches>
int output_index(const Variables& variables, Arg<const char*> name, MaybeOut index, const Matches& matches) {
  if (!name.value) return abi.t_err_invalid;
  for (Size i = 0; i < std::ssize(variables); ++i)
    if (std::string_view(variables[i].name) == name.value && matches(variables[i])) return output(index, i);
  return abi.t_err_invalid_name;
}

template <class Variables>
bool is_index(const Variables& variables, int index) {
  return index >= 0 && index < std::ssize(variables);
}

template <class Action>
int with_control(State& state, Handle handle, const Action& action) {
  ToolInterface& tools = tools_of(state);
  const auto found = tools.control_handles.find(handle);
  return found == tools.control_handles.end() ? abi.t_err_invalid_handle
                                              : action(tools, tools.controls[found->second]);
}

template <class Action>
int with_session(State& state, Handle handle, const Action& action) {
  ToolInterface& tools = tools_of(state);
  const auto found = tools.sessions.find(handle);
  return found == tools.sessions.end() ? abi.t_err_invalid_session : action(tools, found->second);
}

int list_members(int category, Size count, int capacity, Arg<int*> indices) {
  if (category != 0) return abi.t_err_invalid_index;
  if (capacity < 0 || (capacity > 0 && !indices.value)) return abi.t_err_invalid;
  std::iota(indices.value, indices.value + std::min<Size>(count, capacity), 0);
  return abi.success;
}

}  // namespace

int t_init_thread(State& state, int required, MaybeOut provided) {
  ToolInterface& tools = tools_of(state);
  try {
    if (tools.initializations == 0)
      tools.controls =
          control_variables(state.is_running() ? state.process().settings() : Settings::read(environ));
  } catch (const Error& error) {
    say(error.message());
    return abi.t_err_cannot_init;
  }
  const int level = thread_level_for(required);
  provided = level;
  tools.wants_threads |= level == abi.thread_multiple;
  if (tools.wants_threads && state.is_running()) state.progress().allow_threads();
  ++tools.initializations;
  return abi.success;
}

int t_finalize(State& state) {
  ToolInterface& tools = tools_of(state);
  if (--tools.initializations > 0) return abi.success;
  tools.control_handles.clear();
  tools.sessions.clear();
  return abi.success;
}

int t_cvar_get_num(State& state, MaybeOut count) {
  return output(count, std::ssize(tools_of(state).controls));
}

int t_cvar_get_index(State& state, Arg<const char*> name, MaybeOut index) {
  return output_index(tools_of(state).controls, name, index, [](const ControlVariable&) { return true; });
}

int t_cvar_get_info(State& state, int index, ToolText name, MaybeOut verbosity, MaybeOut type,
                    MaybeOut enumeration, ToolText description, MaybeOut binding, MaybeOut scope) {
  ToolInterface& tools = tools_of(state);
  if (!is_index(tools.controls, index)) return abi.t_err_invalid_index;
  const ControlVariable& variable = tools.controls[index];
  name = variable.name;
  verbosity = abi.t_verbosity_user_basic;
  type = type_handles.of(variable.value.type);
  enumeration = abi.t_enum_null;
  description = variable.description;
  binding = abi.t_bind_no_object;
  scope = abi.t_scope_constant;
  return abi.success;
}

int t_cvar_handle_alloc(State& state, int index, void*, MaybeOut handle, MaybeOut count) {
  ToolInterface& tools = tools_of(state);
  if (!is_index(tools.controls, index)) return abi.t_err_invalid_index;
  if (!handle) return abi.t_err_invalid;
  count = tools.controls[index].count();
  tools.control_handles[tools.next_handle] = index;
  return output(handle, tools.next_handle++);
}

int t_cvar_handle_free(State& state, MaybeOut handle) {
  return with_control(state, handle.get(), [&](ToolInterface& tools, const ControlVariable&) {
    tools.control_handles.erase(handle.get());
    return output(handle, abi.t_cvar_handle_null);
  });
}

int t_cvar_read(State& state, Handle handle, void* value) {
  return with_control(state, handle, [&](ToolInterface&, const ControlVariable& variable) {
    if (!value) return abi.t_err_invalid;
    variable.value.bytes.copy(static_cast<char*>(value), variable.value.bytes.size());
    return abi.success;
  });
}

int t_cvar_write(State& state, Handle handle, const void*) {
  return with_control(state, handle,
                      [](ToolInterface&, const ControlVariable&) { return abi.t_err_cvar_set_never; });
}

int t_pvar_get_num(State&, MaybeOut count) { return output(count, std::ssize(performance_variables())); }

int t_pvar_get_index(State&, Arg<const char*> name, int variable_class, MaybeOut index) {
  return output_index(performance_variables(), name, index, [&](const PerformanceVariable& variable) {
    return variable.variable_class() == variable_class;
  });
}

int t_pvar_get_info(State&, int index, ToolText name, MaybeOut verbosity, MaybeOut variable_class,
                    MaybeOut type, MaybeOut enumeration, ToolText description, MaybeOut binding,
                    MaybeOut is_read_only, MaybeOut is_continuous, MaybeOut is_atomic) {
  if (!is_index(performance_variables(), index)) return abi.t_err_invalid_index;
  const PerformanceVariable& variable = performance_variables()[index];
  name = variable.name;
  verbosity = abi.t_verbosity_user_basic;
  variable_class = variable.variable_class();
  type = type_handles.of(TypeId::mpi_unsigned_long_long);
  enumeration = abi.t_enum_null;
  description = variable.description;
  binding = abi.t_bind_no_object;
  is_read_only = true;
  is_continuous = true;
  is_atomic = false;
  return abi.success;
}

int t_pvar_session_create(State& state, MaybeOut session) {
  ToolInterface& tools = tools_of(state);
  if (session) tools.sessions[tools.next_handle] = {};
  return output(session, tools.next_handle++);
}

int t_pvar_session_free(State& state, MaybeOut session) {
  return with_session(state, session.get(), [&](ToolInterface& tools, ToolInterface::Session&) {
    tools.sessions.erase(session.get());
    return output(session, abi.t_pvar_session_null);
  });
}

int t_pvar_handle_alloc(State& state, Handle session, int index, void*, MaybeOut handle, MaybeOut count) {
  return with_session(state, session, [&](ToolInterface& tools, ToolInterface::Session& readings) {
    if (!is_index(performance_variables(), index)) return abi.t_err_invalid_index;
    if (!handle) return abi.t_err_invalid;
    const PerformanceVariable& variable = performance_variables()[index];
    readings[tools.next_handle] = {&variable, variable.is_counter ? variable.value(state) : 0};
    count = 1;
    return output(handle, tools.next_handle++);
  });
}

int t_pvar_handle_free(State& state, Handle session, MaybeOut handle) {
  return with_session(state, session, [&](ToolInterface&, ToolInterface::Session& readings) {
    return readings.erase(handle.get()) ? output(handle, abi.t_pvar_handle_null) : abi.t_err_invalid_handle;
  });
}

int t_pvar_read(State& state, Handle session, Handle handle, void* value) {
  return with_session(state, session, [&](ToolInterface&, ToolInterface::Session& readings) {
    const auto found = readings.find(handle);
    if (found == readings.end()) return abi.t_err_invalid_handle;
    if (!value) return abi.t_err_invalid;
    if (found->second.variable->is_counter && !state.is_running()) return abi.t_err_not_accessible;
    const Size number = found->second.variable->value(state) - found->second.origin;
    std::memcpy(value, &number, sizeof number);
    return abi.success;
  });
}

// Every variable is continuous and read-only, so each way of changing one is refused with its own error.
int refuse_pvar_change(State& state, int error, Handle session, Handle handle, const void* value = nullptr) {
  return with_session(state, session, [&](ToolInterface&, ToolInterface::Session& readings) {
    // With MPI_T_PVAR_ALL_HANDLES, variables that cannot be changed are skipped.
    if (handle == abi.t_pvar_all_handles && !value) return abi.success;
    return readings.contains(handle) ? error : abi.t_err_invalid_handle;
  });
}

int t_category_get_index(State&, Arg<const char*> name, MaybeOut index) {
  return name.value && name.value == category_name ? output(index, 0) : abi.t_err_invalid_name;
}

int t_category_get_info(State& state, int index, ToolText name, ToolText description, MaybeOut controls,
                        MaybeOut counters, MaybeOut categories) {
  if (index != 0) return abi.t_err_invalid_index;
  name = category_name;
  description = "The settings and counters of Weft.";
  controls = std::ssize(tools_of(state).controls);
  counters = std::ssize(performance_variables());
  categories = 0;
  return abi.success;
}

int t_category_get_num_events(State&, int index, MaybeOut count) {
  return index == 0 ? output(count, 0) : abi.t_err_invalid_index;
}

int t_category_get_cvars(State& state, int index, int capacity, Arg<int*> indices) {
  return list_members(index, std::ssize(tools_of(state).controls), capacity, indices);
}

int t_category_get_pvars(State&, int index, int capacity, Arg<int*> indices) {
  return list_members(index, std::ssize(performance_variables()), capacity, indices);
}

int list_no_members(State&, int index, int capacity, Arg<int*> indices) {
  return list_members(index, 0, capacity, indices);
}

// Weft has no events, sources or enumerations, and one category that never changes.
int fixed_count(State&, int value, MaybeOut count) { return output(count, value); }

}  // namespace weft::api::calls
