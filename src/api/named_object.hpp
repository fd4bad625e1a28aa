// The base class of communicators, datatypes, windows, files and sessions: a name, attributes and an error
// handler. Each kind of object uses those of the three that the standard gives it.
#pragma once

#include <memory>

#include "api/objects/errhandler.hpp"
#include "p2p/buffered_sends.hpp"
#include "p2p/group.hpp"

namespace weft::api {

class State;
struct Keyval;

struct Attribute {
  int key;
  void* value;
  Keyval* keyval = nullptr;  // null for a predefined attribute, which the user can only read
};

// The callbacks of an attribute key. An empty one stands for MPI_*_NULL_COPY_FN or MPI_*_NULL_DELETE_FN.
struct AttributeFunctions {
  HandleKind object_kind;
  std::function<int(Handle object, int key, void* extra_state, void* value, void*& copy, int& keep)> copy;
  std::function<int(Handle object, int key, void* value, void* extra_state)> erase;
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

// A buffer that the user has attached for buffered sends.
struct AttachedBuffer {
  void* address = nullptr;
  Size size = 0;
  std::shared_ptr<BufferedSends> sends;  // null while none is attached

  // Waits until the buffered messages have been sent.
  void flush() const {
    if (const std::shared_ptr<BufferedSends> kept = sends) kept->flush();
  }
};

// The base class of communicators and sessions, to which a buffer for MPI_Bsend can be attached.
struct BsendScope : NamedObject {
  using NamedObject::NamedObject;

  AttachedBuffer attached;
};

}  // namespace weft::api
