// The objects that handles name, and the tables that find them.
#pragma once

#include <cstdint>
#include <vector>

#include "api/abi.hpp"
#include "base/ref.hpp"

namespace weft::api {

class Table;

// It lives while the user holds a handle to it or anything holds a Ref, and keeps one handle all that time.
// A derived class says which table is its own with `static constexpr HandleKind kind`.
class Object : public Counted {
 public:
  virtual ~Object();

  Handle handle() const { return handle_; }
  bool is_predefined() const { return is_predefined_; }
  // How many more times the user may free it.
  int claims() const { return claims_; }

 private:
  friend class Table;

  Table* table_ = nullptr;
  Handle handle_ = 0;
  int claims_ = 0;
  bool is_predefined_ = false;
};

// Both ABIs have 26 bits for the index.
inline constexpr std::size_t most_handles = std::size_t{1} << 26;
[[noreturn, gnu::cold]] void reject_one_more_handle();

class Table : Pinned {
 public:
  explicit Table(HandleKind kind) : first_(abi.encoding(kind).first) {}
  ~Table();

  // Null unless the user holds this handle.
  Object* find(Handle handle) const {
    const auto index = static_cast<std::size_t>(handle - first_);
    return index < slots_.size() ? slots_[index].get() : find_predefined(handle);
  }

  // Gives the user a handle, which is then the user's to free.
  Handle claim(Object& object);
  void release(Object& object);

  void predefine(Handle handle, const Ref<Object>& object);
  void forget_predefined() { predefined_.clear(); }

  // What the user holds, apart from predefined objects.
  std::vector<Ref<Object>> claimed() const;

 private:
  friend class Object;

  Object* find_predefined(Handle handle) const;

  const Handle first_;
  std::vector<std::uint32_t> unused_;
  std::vector<Ref<Object>> slots_;
  std::vector<Ref<Object>> predefined_;
};

}  // namespace weft::api
