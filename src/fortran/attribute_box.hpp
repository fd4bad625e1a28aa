// Frees the boxes (see callbacks.hpp) of attributes that Fortran sets under a key that C made.
//
// A Fortran key's delete function frees its boxes, but a C key's knows nothing of them. So those boxes belong
// to one hidden attribute of the same object. Duplicates share them, because a C copy function may keep the
// pointer.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "fortran/callbacks.hpp"

namespace weft::fortran {

inline std::mutex box_owners_mutex;
// Keys are small numbers that count up. The vector is never destroyed, as exit handlers may set attributes.
inline std::vector<bool>& is_fortran_key = *new std::vector<bool>;

inline void note_fortran_key(int key) {
  const std::lock_guard lock(box_owners_mutex);
  if (key >= std::ssize(is_fortran_key)) is_fortran_key.resize(key + 1);
  is_fortran_key[key] = true;
}

// The box for one call that sets an attribute. The template arguments are the C calls for the kind of object.
template <class Handle, auto create_keyval, auto get_attr, auto set_attr, auto delete_attr>
class AttributeBox {
 public:
  AttributeBox(int object, int key, MPI_Aint value)
      : owner_(owner_for(widen<Handle>(object), key)), box_(box(value)) {}

  void* get() const { return box_; }
  // `code` is the result of the call.
  void finish(int code) const {
    if (code != MPI_SUCCESS) return drop_box(box_);
    const std::lock_guard lock(box_owners_mutex);
    if (owner_) owner_->reset(box_, drop_box);
  }

 private:
  using Owners = std::map<int, std::shared_ptr<void>>;  // by key

  static int make_hidden_key() {
    const auto copy = [](Handle, int, void*, void* in, void* out, int* is_kept) {
      const std::lock_guard lock(box_owners_mutex);
      *static_cast<void**>(out) = new Owners(*static_cast<Owners*>(in));
      *is_kept = 1;
      return int{MPI_SUCCESS};
    };
    const auto erase = [](Handle, int, void* owners, void*) {
      delete static_cast<Owners*>(owners);
      return int{MPI_SUCCESS};
    };
    int key = MPI_KEYVAL_INVALID;
    create_keyval(copy, erase, &key, nullptr);
    return key;
  }

  // Null for a Fortran key, and after an error.
  static std::shared_ptr<void>* owner_for(Handle object, int key) {
    std::unique_lock lock(box_owners_mutex);
    if (static_cast<std::size_t>(key) < is_fortran_key.size() && is_fortran_key[key]) return nullptr;
    lock.unlock();
    static const int hidden_key = make_hidden_key();
    Owners* owners = nullptr;
    int found = 0;
    if (get_attr(object, hidden_key, &owners, &found) != MPI_SUCCESS) return nullptr;
    if (!found && set_attr(object, hidden_key, owners = new Owners) != MPI_SUCCESS) return nullptr;
    lock.lock();
    const auto [owner, is_new] = owners->try_emplace(key);
    lock.unlock();
    // Attributes are deleted newest first, so the user's must be newer than the hidden one.
    if (is_new) delete_attr(object, key);
    return &owner->second;
  }

  std::shared_ptr<void>* owner_;
  void* box_;
};

}  // namespace weft::fortran
