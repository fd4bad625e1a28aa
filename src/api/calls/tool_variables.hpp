// The tool information interface: its start and end, its variables, and the one category that holds them.
#pragma once

#include "api/kinds/tools.hpp"
#include "api/tool_interface.hpp"

namespace weft::api::calls {

int t_init_thread(State&, int required, MaybeOut provided);
int t_finalize(State&);

int t_cvar_get_num(State&, MaybeOut count);
int t_cvar_get_index(State&, Arg<const char*> name, MaybeOut index);
int t_cvar_get_info(State&, int index, ToolText name, MaybeOut verbosity, MaybeOut type, MaybeOut enumeration,
                    ToolText description, MaybeOut binding, MaybeOut scope);
int t_cvar_handle_alloc(State&, int index, void* object, MaybeOut handle, MaybeOut count);
int t_cvar_handle_free(State&, MaybeOut handle);
int t_cvar_read(State&, Handle handle, void* value);
int t_cvar_write(State&, Handle handle, const void* value);

int t_pvar_get_num(State&, MaybeOut count);
int t_pvar_get_index(State&, Arg<const char*> name, int variable_class, MaybeOut index);
int t_pvar_get_info(State&, int index, ToolText name, MaybeOut verbosity, MaybeOut variable_class,
                    MaybeOut type, MaybeOut enumeration, ToolText description, MaybeOut binding,
                    MaybeOut is_read_only, MaybeOut is_continuous, MaybeOut is_atomic);
int t_pvar_session_create(State&, MaybeOut session);
int t_pvar_session_free(State&, MaybeOut session);
int t_pvar_handle_alloc(State&, Handle session, int index, void* object, MaybeOut handle, MaybeOut count);
int t_pvar_handle_free(State&, Handle session, MaybeOut handle);
int t_pvar_read(State&, Handle session, Handle handle, void* value);
// Every variable is continuous and read-only, so each way of changing one is refused with its own error.
int refuse_pvar_change(State&, int error, Handle session, Handle handle, const void* value = nullptr);

int t_category_get_index(State&, Arg<const char*> name, MaybeOut index);
int t_category_get_info(State&, int index, ToolText name, ToolText description, MaybeOut controls,
                        MaybeOut counters, MaybeOut categories);
int t_category_get_num_events(State&, int index, MaybeOut count);
int t_category_get_cvars(State&, int index, int capacity, Arg<int*> indices);
int t_category_get_pvars(State&, int index, int capacity, Arg<int*> indices);
int list_no_members(State&, int index, int capacity, Arg<int*> indices);

// Weft has no events, sources or enumerations, and one category that never changes.
int fixed_count(State&, int value, MaybeOut count);
template <class... Arguments>
int refuse_lookup(State&, int error, const Arguments&...) {
  return error;
}

}  // namespace weft::api::calls
