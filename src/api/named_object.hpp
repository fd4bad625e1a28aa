// The base class of communicators, datatypes, windows, files and sessions: a name, attributes and an error
// handler. Each kind of object uses those of the three that the standard gives it.
#pragma once

#include <string>
#include <vector>

#include "api/handle_table.hpp"
#include "api/objects/errhandler.hpp"
#include "p2p/group.hpp"

namespace weft::api {

class State;
struct Keyval;

struct Attribute {
  int key;
  void* value;
  Keyval* keyval = nullptr;  // null for a predefined attribute, which the user can only read
};

class NamedObject : public Object {
 public:
  explicit NamedObject(HandleKind own_kind) : handle_kind(own_kind) {}

  virtual std::string& name() { return name_; }
  // The processes that share the object, if it has a group.
  virtual Ref<const Group> members() const { return nullptr; }

  const HandleKind handle_kind;
  Ref<ErrhandlerObject> errhandler;   // null is MPI_ERRORS_ARE_FATAL
  std::vector<Attribute> attributes;  // oldest first

 private:
  std::string name_;
};

// Both run the user's attribute callbacks, and throw if one fails. A failed copy deletes the attributes
// already copied.
void copy_attributes(State& state, NamedObject& from, NamedObject& to);
void delete_attributes(State& state, NamedObject& object);

}  // namespace weft::api
