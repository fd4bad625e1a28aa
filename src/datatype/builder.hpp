// Builds a derived datatype from copies of other types at given displacements. The bounds follow the
// standard's definitions. All overflow is caught here, so code that later walks the type need not check.
#pragma once

#include <forward_list>

#include "datatype/constructors.hpp"

namespace weft {

// Owns the parts that its results point to. The caller has checked that sizes and bounds fit in 64 bits.
class LayoutBuilder {
 public:
  Layout repeat(Layout, Size count, Size stride);

  void append(const Layout& layout) { append_to(sequence_, layout); }
  // The layout of everything appended, in order.
  Layout finish();

 private:
  struct OwnedParts {
    std::vector<Parts::Position> positions;
    std::vector<Layout> nested;
    Parts parts;
  };

  static void append_to(std::vector<Layout>&, const Layout&);
  Layout as_one_block(const std::vector<Layout>&);

  std::vector<Layout> sequence_;
  std::forward_list<OwnedParts> owned_;
};

struct Datatype::OwnedData {
  ConstructorCall constructor;
  LayoutBuilder layouts;
  std::vector<Member> members;
  std::vector<TypeRef> parents;       // keeps alive the types whose Parts this type's layout points to
  OwnedData* next_to_free = nullptr;  // the work list of free_owned_data()
};

class TypeBuilder {
 public:
  explicit TypeBuilder(ConstructorCall = {});

  // Adds `count` blocks, `stride` bytes apart, each of `length` consecutive elements.
  TypeBuilder& add(const Datatype&, Size displacement, Size length = 1, Size count = 1, Size stride = 0);
  // Sets explicit bounds, as MPI_Type_create_resized does.
  TypeBuilder& resize(Size lower_bound, Size extent);
  // Rounds the extent up as a C compiler does for a struct.
  TypeBuilder& pad();
  // Declares that the bytes added are values of `basic`.
  TypeBuilder& reinterpret(const Datatype& basic);

  TypeRef finish();

 private:
  // A lower or an upper bound. An explicit one (an lb or ub marker) overrides those of the data.
  struct Bound {
    std::optional<Size> value;
    bool is_marker = false;

    void extend(Size position, bool position_is_marker, bool is_lower);
  };

  void add_member(const Datatype&, Size count);
  void sum_up_members();

  Ref<Datatype> type_;
  Bound lower_, upper_, true_lower_, true_upper_;
};

}  // namespace weft
