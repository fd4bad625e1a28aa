// A datatype: its bounds, its layout in memory and its sequence of basic types. Derived ones come from
// constructors.hpp and never change afterwards. Names and attributes are api/'s.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/ref.hpp"
#include "base/types.hpp"
#include "datatype/layout.hpp"
#include "datatype/predefined.hpp"
#include "datatype/signature.hpp"

namespace weft {

struct Recipe;

class Datatype : public Counted {
 public:
  // The sequence of basic types is that of each member in turn, `count` times.
  struct Member {
    Size count;
    const Datatype* type;
  };

  // Bytes of memory, relative to a buffer's base.
  struct Footprint {
    Size first = 0;
    Size size = 0;
  };

  constexpr ~Datatype() {
    if (storage_) free_storage();
  }

  static const Datatype& predefined(TypeId id);
  static const Datatype& byte() { return predefined(TypeId::mpi_byte); }

  // Packed bytes of one element.
  Size size() const { return size_; }
  Size external32_size() const { return external32_size_; }
  Size extent() const { return extent_; }
  Size lower_bound() const { return lower_bound_; }
  Size true_lower_bound() const { return true_lower_bound_; }
  Size true_extent() const { return true_extent_; }
  // The memory that `count` elements touch, which is also what a scratch copy of them needs.
  Footprint footprint(Size count) const;

  // One element is one run of memory, in packing order.
  bool is_contiguous() const { return is_contiguous_; }
  // Any number of elements is one run.
  bool is_dense() const { return is_dense_; }
  bool is_committed() const { return is_committed_; }
  void commit() const {
    if (!is_committed_) is_committed_ = true;  // predefined types are shared and must not be written
  }

  bool is_predefined() const { return id_ != TypeId::derived; }
  TypeId id() const { return id_; }
  // The one predefined type that this is made of, counting a pair as one; null if there are several.
  const Datatype* basic() const { return basic_; }

  const Layout& layout() const { return layout_; }
  // Empty for scalars.
  std::span<const Member> members() const { return members_; }
  Signature signature(Size count = 1) const { return signature_.times(count); }
  // Holds MPI_BYTE or MPI_PACKED, so its signature says nothing about what it may match.
  bool is_untyped() const { return is_untyped_; }

  // The basic elements in so many packed bytes; nothing if those end inside one.
  std::optional<Size> elements_in(Size bytes) const;
  Size bytes_in(Size elements) const;

  // The arguments that it was made from; null for predefined types.
  const Recipe* recipe() const;

  // For api/, which must find the handle of a derived type to call a user's function.
  mutable std::uintptr_t handle = 0;

 private:
  friend class TypeBuilder;
  friend struct PredefinedType;
  struct Storage;

  Datatype() = default;
  explicit constexpr Datatype(TypeId);
  void free_storage();

  Size size_ = 0;
  Size extent_ = 0;
  Size true_lower_bound_ = 0;
  bool is_contiguous_ = true;
  bool is_dense_ = true;
  mutable bool is_committed_ = false;
  bool is_untyped_ = false;
  bool has_lower_marker_ = false;
  bool has_upper_marker_ = false;
  TypeId id_ = TypeId::derived;
  const Datatype* basic_ = nullptr;
  Layout layout_;

  Size lower_bound_ = 0;
  Size true_extent_ = 0;
  Size external32_size_ = 0;
  Size elements_ = 0;
  Size alignment_ = 1;
  Signature signature_;
  std::span<const Member> members_;
  mutable Storage* storage_ = nullptr;  // free_storage() takes it from a type that is about to go
};

// Initialised by the compiler, so they serve in any constructor or exit handler.
struct PredefinedType {
  constexpr PredefinedType(TypeId);
  Datatype type;
};

[[gnu::visibility("hidden")]] extern const PredefinedType predefined_types[predefined_type_count];

inline const Datatype& Datatype::predefined(TypeId id) { return predefined_types[static_cast<int>(id)].type; }

using TypeRef = Ref<const Datatype>;

}  // namespace weft
