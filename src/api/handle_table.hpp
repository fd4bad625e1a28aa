// The objects behind handles, and the table that maps each kind of handle to its objects.
#pragma once

#include <vector>

#include "api/abi.hpp"

namespace weft::api {

class HandleTable;

// An object lives while the user holds its handle or Weft holds a Ref to it, and its handle never changes. A
// derived class names its table with `static constexpr HandleKind kind`.
class Object : public Counted {
 public:
  virtual ~Object();

  Handle handle() const { return handle_; }
  bool is_predefined() const { return is_predefined_; }
  // How many times the user has been given the handle and has not freed it.
  int user_references() const { return user_references_; }

 private:
  friend class HandleTable;

  HandleTable* table_ = nullptr;
  Handle handle_ = 0;
  int user_references_ = 0;
  bool is_predefined_ = false;
};

// Every ABI has 26 bits for the index.
inline constexpr std::size_t max_handles = std::size_t{1} << 26;
[[noreturn, gnu::cold]] void reject_out_of_handles();

class HandleTable : NonMovable {
 public:
  explicit HandleTable(HandleKind kind) : first_(abi.encoding(kind).first) {}
  ~HandleTable();

  // Null unless the user holds this handle.
  Object* find(Handle handle) const {
    const auto index = static_cast<std::size_t>(handle - first_);
    return index < slots_.size() ? slots_[index].get() : find_predefined(handle);
  }

  // Gives the user a reference to `object`, which the user must free.
  Handle acquire(Object& object);
  void release(Object& object);

  void predefine(Handle handle, const Ref<Object>& object);
  void forget_predefined() { predefined_.clear(); }

 private:
  friend class Object;

  Object* find_predefined(Handle handle) const;

  const Handle first_;
  std::vector<std::uint32_t> unused_;
  std::vector<Ref<Object>> slots_;
  std::vector<Ref<Object>> predefined_;
};

}  // namespace weft::api
