#include "api/table.hpp"

#include "base/error.hpp"

namespace weft::api {

void reject_one_more_handle() {
  fail(ErrorClass::no_mem, "all {} handles of this kind are in use; the program probably fails to free them",
       most_handles);
}

Object::~Object() {
  if (table_) table_->unused_.push_back(static_cast<std::uint32_t>(handle_ - table_->first_));
}

// Objects report to `unused_` as they go.
Table::~Table() { slots_.clear(); }

Handle Table::claim(Object& object) {
  if (object.is_predefined_) return object.handle_;
  if (!object.table_) {
    if (unused_.empty()) {
      if (slots_.size() == most_handles) reject_one_more_handle();
      // ~Object() must be able to give every index back without allocating.
      if (unused_.capacity() <= slots_.size()) unused_.reserve(2 * slots_.size() + 8);
      slots_.emplace_back();
      unused_.push_back(static_cast<std::uint32_t>(slots_.size() - 1));
    }
    object.table_ = this;
    object.handle_ = first_ + unused_.back();
    unused_.pop_back();
  }
  if (object.claims_++ == 0) slots_[object.handle_ - first_] = Ref<Object>(&object);
  return object.handle_;
}

void Table::release(Object& object) {
  if (!object.is_predefined_ && --object.claims_ == 0) slots_[object.handle_ - first_] = nullptr;
}

void Table::predefine(Handle handle, const Ref<Object>& object) {
  object->handle_ = handle;
  object->is_predefined_ = true;
  predefined_.push_back(object);
}

std::vector<Ref<Object>> Table::claimed() const {
  std::vector<Ref<Object>> all;
  for (const Ref<Object>& object : slots_)
    if (object) all.push_back(object);
  return all;
}

Object* Table::find_predefined(Handle handle) const {
  for (const Ref<Object>& object : predefined_)
    if (object->handle_ == handle) return object.get();
  return nullptr;
}

}  // namespace weft::api
