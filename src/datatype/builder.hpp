// Makes a derived datatype from placed copies of others. The bounds follow the standard's definitions; all
// overflow is caught here, so nothing that later walks the type has to check.
#pragma once

#include <optional>
#include <vector>

#include "base/types.hpp"
#include "datatype/constructors.hpp"
#include "datatype/datatype.hpp"
#include "datatype/layout_builder.hpp"

namespace weft {

struct Datatype::Storage {
  Recipe recipe;
  LayoutBuilder layouts;
  std::vector<Member> members;
  std::vector<TypeRef> parents;  // which own the parts that the layout shares with them
  Storage* next_to_free = nullptr;
};

class TypeBuilder {
 public:
  explicit TypeBuilder(Recipe = {});

  // `count` groups, `stride` bytes apart, of `length` consecutive elements.
  TypeBuilder& add(const Datatype&, Size displacement, Size length = 1, Size count = 1, Size stride = 0);
  // Replaces the bounds, and any markers, of what was added.
  TypeBuilder& resize(Size lower_bound, Size extent);
  // Rounds the extent up as a C compiler does for a struct.
  TypeBuilder& pad();
  // Declares that the bytes added are values of `basic`.
  TypeBuilder& reinterpret(const Datatype& basic);

  TypeRef finish();

 private:
  // The least or the greatest of some positions. Markers, once there are any, outrank data.
  struct Bound {
    std::optional<Size> value;
    bool is_marker = false;

    void offer(Size position, bool position_is_marker, bool wants_least);
  };

  void add_member(const Datatype&, Size count);
  void sum_up_members();

  Ref<Datatype> type_;
  Bound lower_, upper_, true_lower_, true_upper_;
};

}  // namespace weft
