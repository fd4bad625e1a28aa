#include "api/handle_table.hpp"

#include "base/error.hpp"

namespace weft::api {

void reject_out_of_handles() {
  fail(ErrorClass::no_mem, "all {} handles of this kind are in use; the program probably fails to free them",
       max_handles);
}

Object::~Object() {
  if (table_) table_->unused_.push_back(static_cast<std::uint32_t>(handle_ - table_->first_));
}

// ~Object() writes to `unused_`, so the objects must go first.
HandleTable::~HandleTable() { slots_.clear(); }

Handle HandleTable::acquire(Object& object) {
  if (object.is_predefined_) return object.handle_;
  if (!object.table_) {
    if (unused_.empty()) {
      if (slots_.size() == max_handles) reject_out_of_handles();
      // ~Object() must be able to give every index back without allocating.
      if (unused_.capacity() <= slots_.size()) unused_.reserve(2 * slots_.size() + 8);
      slots_.emplace_back();
      unused_.push_back(static_cast<std::uint32_t>(slots_.size() - 1));
    }
    object.table_ = this;
    object.handle_ = first_ + unused_.back();
    unused_.pop_back();
  }
  if (object.user_references_++ == 0) slots_[object.handle_ - first_] = Ref<Object>(&object);
  return object.handle_;
}

void HandleTable::release(Object& object) {
  assert(object.is_predefined_ || (object.table_ == this && object.user_references_ > 0));
  if (!object.is_predefined_ && --object.user_references_ == 0) slots_[object.handle_ - first_] = nullptr;
}

void HandleTable::predefine(Handle handle, const Ref<Object>& object) {
  object->handle_ = handle;
  object->is_predefined_ = true;
  predefined_.push_back(object);
}

Object* HandleTable::find_predefined(Handle handle) const {
  for (const Ref<Object>& object : predefined_)
    if (object->handle_ == handle) return object.get();
  return nullptr;
}

}  // namespace weft::api
