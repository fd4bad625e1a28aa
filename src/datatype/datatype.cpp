#include "datatype/datatype.hpp"

#include <cstdlib>
#include <memory>

#include "base/checked.hpp"
#include "datatype/builder.hpp"

namespace weft {

// A loop, because destructors that call one another would overflow the stack on a long chain of types.
void Datatype::free_owned_data() {
  for (OwnedData* pending = owned_; pending;) {
    const std::unique_ptr<OwnedData> owned(std::exchange(pending, pending->next_to_free));
    for (std::vector<TypeRef>* references : {&owned->constructor.types, &owned->parents})
      for (TypeRef& parent : *references) {
        if (parent->has_one_reference() && parent->owned_) {
          parent->owned_->next_to_free = pending;
          pending = std::exchange(parent->owned_, nullptr);
        }
        parent = nullptr;
      }
  }
}

const ConstructorCall* Datatype::constructor() const { return owned_ ? &owned_->constructor : nullptr; }

Datatype::Footprint Datatype::footprint(Size count) const {
  if (count == 0 || size_ == 0) return {};
  const Size reach = checked_multiply(count - 1, std::abs(extent_));
  const Size first = checked_add(true_lower_bound_, extent_ < 0 ? -reach : 0);
  const Size size = checked_add(true_extent_, reach);
  checked_add(first, size);  // only to check that the end fits
  return {first, size};
}

std::optional<Size> Datatype::elements_in(Size bytes) const {
  Size elements = 0;
  for (const Datatype* type = this; type->size_ > 0;) {
    elements += bytes / type->size_ * type->elements_;
    bytes %= type->size_;
    if (bytes == 0 || type->members_.empty()) break;
    const Member* member = type->members_.data();
    for (; bytes >= member->count * member->type->size_; ++member) {
      bytes -= member->count * member->type->size_;
      elements += member->count * member->type->elements_;
    }
    type = member->type;
  }
  return bytes == 0 ? std::optional(elements) : std::nullopt;
}

Size Datatype::bytes_in(Size elements) const {
  Size bytes = 0;
  for (const Datatype* type = this; type->elements_ > 0;) {
    bytes = checked_add(bytes, checked_multiply(elements / type->elements_, type->size_));
    elements %= type->elements_;
    if (elements == 0) break;
    const Member* member = type->members_.data();
    for (; elements >= member->count * member->type->elements_; ++member) {
      elements -= member->count * member->type->elements_;
      bytes = checked_add(bytes, member->count * member->type->size_);
    }
    type = member->type;
  }
  return bytes;
}

}  // namespace weft
