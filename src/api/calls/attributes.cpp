// Attributes and names of communicators, datatypes and windows.

#include "api/body.hpp"

namespace weft::api {

// An attribute key. It outlives MPI_*_free_keyval for as long as an attribute uses it.
struct Keyval {
  AttributeFunctions functions;
  void* extra_state;
  Size attributes = 0;
  bool is_freed = false;
};

namespace {

bool is_predefined_key(HandleKind kind, int key) {
  const auto is_among = [key](std::initializer_list<int> keys) {
    return std::count(keys.begin(), keys.end(), key);
  };
  if (kind == HandleKind::win)
    return is_among({abi.win_base, abi.win_size, abi.win_disp_unit, abi.win_create_flavor, abi.win_model});
  return kind == HandleKind::comm && is_among({abi.tag_ub, abi.host, abi.io, abi.wtime_is_global, abi.appnum,
                                               abi.lastusedcode, abi.universe_size, abi.ft});
}

class Keyvals final : public Subsystem {
 public:
  // Keys are not reused until the numbers run out, so that a freed key is recognised.
  int add(Keyval keyval) {
    do last_key_ = last_key_ == highest_key ? lowest_key : last_key_ + 1;
    while (all_.contains(last_key_));
    return all_.emplace(last_key_, std::move(keyval)).first->first;
  }

  Keyval& at(HandleKind kind, int key) {
    if (key == abi.keyval_invalid) fail(ErrorClass::keyval, "the key is MPI_KEYVAL_INVALID");
    if (is_predefined_key(kind, key)) fail(ErrorClass::keyval, "the key is predefined, and can only be read");
    const auto found = all_.find(key);
    if (found == all_.end())
      fail(ErrorClass::keyval, "the key is {}, which was never made or has been freed", key);
    if (found->second.functions.object_kind != kind)
      fail(ErrorClass::keyval, "the key is {}, which was made for another kind of object", key);
    return found->second;
  }

  void drop_if_unused(int key) {
    const auto found = all_.find(key);
    if (found != all_.end() && found->second.is_freed && found->second.attributes == 0) all_.erase(found);
  }

 private:
  // Above the predefined keys of the standard ABI and Open MPI's, and below those of MPICH's.
  static constexpr int lowest_key = 4096, highest_key = 1 << 29;

  std::map<int, Keyval> all_;
  int last_key_ = highest_key;
};

// The predefined attributes of communicators.
class CommAttributes final : public Subsystem {
 public:
  int* find(State& state, int key) {
    if (key == abi.tag_ub) return &largest_tag_;
    if (key == abi.ft) return &(tolerates_faults_ = state.process().identity().tolerates_faults);
    if (key == abi.host) return &host_;
    if (key == abi.io) return &io_;
    if (key == abi.wtime_is_global) return &wtime_is_global_;
    if (key == abi.appnum) return const_cast<int*>(&state.process().identity().app_number);
    if (const int& size = state.process().identity().universe_size; key == abi.universe_size && size > 0)
      return const_cast<int*>(&size);
    if (key == abi.lastusedcode) return &state.error_codes.last_class;
    return nullptr;
  }

 private:
  int largest_tag_ = INT_MAX;
  int host_ = abi.proc_null;
  int io_ = abi.any_source;
  int wtime_is_global_ = 0;
  int tolerates_faults_ = 0;
};

// Searches newest first, because attributes are deleted in that order.
Attribute* find_attribute(NamedObject& object, int key) {
  for (auto attribute = object.attributes.rbegin(); attribute != object.attributes.rend(); ++attribute)
    if (attribute->key == key) return &*attribute;
  return nullptr;
}

void add_attribute(NamedObject& object, const Attribute& attribute) {
  object.attributes.push_back(attribute);
  ++attribute.keyval->attributes;
}

// Takes `attribute` by value and copies its Keyval, because the user's callback may delete either.
int call_delete_function(State& state, const NamedObject& object, Attribute attribute) {
  const Keyval keyval = *attribute.keyval;
  if (!keyval.functions.erase) return abi.success;
  return state.call_user([&] {
    return keyval.functions.erase(object.handle(), attribute.key, attribute.value, keyval.extra_state);
  });
}

void remove_attribute(State& state, NamedObject& object, int key) {
  const Attribute* attribute = find_attribute(object, key);
  if (!attribute) return;
  if (attribute->keyval) --attribute->keyval->attributes;
  object.attributes.erase(object.attributes.begin() + (attribute - object.attributes.data()));
  state.subsystem<Keyvals>().drop_if_unused(key);
}

void delete_attribute(State& state, NamedObject& object, Attribute attribute) {
  if (attribute.keyval)
    check_user_code(call_delete_function(state, object, attribute), "attribute's delete function");
  remove_attribute(state, object, attribute.key);
}

void copy_attribute(State& state, const NamedObject& from, Attribute attribute, NamedObject& to) {
  if (!attribute.keyval || !attribute.keyval->functions.copy) return;
  const Keyval keyval = *attribute.keyval;
  void* copy = nullptr;
  int keep = 0;
  const int code = state.call_user([&] {
    return keyval.functions.copy(from.handle(), attribute.key, keyval.extra_state, attribute.value, copy,
                                 keep);
  });
  check_user_code(code, "attribute's copy function");
  if (keep)
    add_attribute(to, {attribute.key, copy, &state.subsystem<Keyvals>().at(to.handle_kind, attribute.key)});
}

// The object may have no handle yet, and the delete functions need one.
void undo_copies(State& state, NamedObject& object) {
  HandleTable& table = state.table(object.handle_kind);
  table.acquire(object);
  while (!object.attributes.empty()) {
    const Attribute last = object.attributes.back();
    try {
      call_delete_function(state, object, last);
    } catch (const Error&) {  // the caller reports why the copy failed
    }
    remove_attribute(state, object, last.key);
  }
  table.release(object);
}

}  // namespace

void copy_attributes(State& state, NamedObject& from, NamedObject& to) {
  to.attributes.reserve(from.attributes.size());  // so that storing a copied value cannot fail
  try {
    for (std::size_t i = 0; i < from.attributes.size(); ++i)
      copy_attribute(state, from, from.attributes[i], to);
  } catch (const std::exception&) {
    undo_copies(state, to);
    throw;
  }
}

void delete_attributes(State& state, NamedObject& object) {
  while (!object.attributes.empty()) delete_attribute(state, object, object.attributes.back());
}

namespace calls {

void create_keyval(State& state, const AttributeFunctions& functions, int& key, void* extra_state) {
  key = state.subsystem<Keyvals>().add({functions, extra_state});
}

void free_keyval(State& state, HandleKind kind, int& key) {
  Keyvals& keyvals = state.subsystem<Keyvals>();
  keyvals.at(kind, key).is_freed = true;
  keyvals.drop_if_unused(std::exchange(key, abi.keyval_invalid));
}

void set_attr(State& state, NamedObject& object, int key, void* value) {
  Keyvals& keyvals = state.subsystem<Keyvals>();
  keyvals.at(object.handle_kind, key);
  if (const Attribute* old = find_attribute(object, key))
    check_user_code(call_delete_function(state, object, *old), "attribute's delete function");
  if (Attribute* old = find_attribute(object, key))
    old->value = value;
  else
    add_attribute(object, {key, value, &keyvals.at(object.handle_kind, key)});
}

void get_attr(State& state, NamedObject& object, int key, void*& value, int& found) {
  const Attribute* attribute = find_attribute(object, key);
  found = attribute != nullptr;
  if (attribute) {
    value = attribute->value;
  } else if (!is_predefined_key(object.handle_kind, key)) {
    state.subsystem<Keyvals>().at(object.handle_kind, key);
  } else if (int* predefined = state.subsystem<CommAttributes>().find(state, key)) {
    value = predefined;
    found = true;
  }
}

void delete_attr(State& state, NamedObject& object, int key) {
  state.subsystem<Keyvals>().at(object.handle_kind, key);
  if (const Attribute* attribute = find_attribute(object, key)) delete_attribute(state, object, *attribute);
}

void set_name(State&, NamedObject& object, std::string_view name) {
  name = name.substr(0, abi.max_object_name - 1);
  object.name() = name.substr(0, name.find_last_not_of(' ') + 1);
}

void get_name(State&, std::string_view name, OutString copy) { copy = name; }

}  // namespace calls
}  // namespace weft::api
