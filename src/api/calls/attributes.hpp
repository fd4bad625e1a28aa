// Attributes and names of communicators, datatypes and windows.
#pragma once

#include "api/body.hpp"
#include "api/callbacks.hpp"

namespace weft::api::calls {

void create_keyval(State&, const AttributeFunctions& functions, int& key, void* extra_state);
void free_keyval(State&, HandleKind kind, int& key);
void set_attr(State&, NamedObject& object, int key, void* value);
void get_attr(State&, NamedObject& object, int key, void*& value, int& found);
void delete_attr(State&, NamedObject& object, int key);

void set_name(State&, NamedObject& object, std::string_view name);
void get_name(State&, std::string_view name, OutString copy);

}  // namespace weft::api::calls
