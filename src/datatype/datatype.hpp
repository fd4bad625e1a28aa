// A datatype: its bounds, its layout in memory and its sequence of basic types. Derived types are made by
// constructors.hpp and never change afterwards. Names and attributes are kept in api/.
#pragma once

#include <optional>

#include "base/ref.hpp"
#include "datatype/layout.hpp"
#include "datatype/predefined.hpp"

namespace weft {

struct ConstructorCall;

class Datatype : public Counted {
 public:
  // One piece of the type signature: `count` elements of `type`.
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
    if (owned_) free_owned_data();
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

  // True if one element is one contiguous range of memory, in packing order.
  bool is_contiguous() const { return is_contiguous_; }
  // True if any number of consecutive elements is one contiguous range.
  bool is_dense() const { return is_dense_; }
  bool is_committed() const { return is_committed_; }
  void commit() const {
    if (!is_committed_) is_committed_ = true;  // predefined types are shared and must not be written
  }

  bool is_predefined() const { return id_ != TypeId::derived; }
  TypeId id() const { return id_; }
  // The only predefined type in the signature (MPI_2INT counts as one); null if there are several.
  const Datatype* basic() const { return basic_; }

  const Layout& layout() const { return layout_; }
  // The type signature, one level deep. Empty for scalars.
  std::span<const Member> members() const { return members_; }

  // The number of basic elements in `bytes` packed bytes; nothing if the bytes end inside an element.
  std::optional<Size> elements_in(Size bytes) const;
  // The inverse of elements_in().
  Size bytes_in(Size elements) const;

  // Null for predefined types.
  const ConstructorCall* constructor() const;

  // The user's handle for a derived type, or 0. api/ passes it to the user's callbacks.
  mutable std::uintptr_t handle = 0;

 private:
  friend class TypeBuilder;
  friend struct PredefinedType;
  struct OwnedData;

  Datatype() = default;
  explicit constexpr Datatype(TypeId);
  void free_owned_data();

  Size size_ = 0;
  Size extent_ = 0;
  Size true_lower_bound_ = 0;
  bool is_contiguous_ = true;
  bool is_dense_ = true;
  mutable bool is_committed_ = false;
  bool has_lower_marker_ = false;
  bool has_upper_marker_ = false;
  TypeId id_ = TypeId::derived;
  const Datatype* basic_ = nullptr;
  Layout layout_;

  Size lower_bound_ = 0;
  Size true_extent_ = 0;
  Size external32_size_ = 0;
  Size elements_ = 0;  // basic elements in the signature
  Size alignment_ = 1;
  std::span<const Member> members_;
  mutable OwnedData* owned_ = nullptr;  // null for a predefined type, and while the type is being freed
};

// The predefined types are constant-initialised, so static constructors and exit handlers can use them.
struct PredefinedType {
  constexpr PredefinedType(TypeId);
  Datatype type;
};

[[gnu::visibility("hidden")]] extern const PredefinedType predefined_types[predefined_type_count];

inline const Datatype& Datatype::predefined(TypeId id) { return predefined_types[static_cast<int>(id)].type; }

using TypeRef = Ref<const Datatype>;

}  // namespace weft
