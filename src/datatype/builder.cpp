#include "datatype/builder.hpp"

#include <algorithm>

#include "base/checked.hpp"

namespace weft {
namespace {

Size checked_distance(Size from, Size to) {
  Size distance = 0;
  // The most negative value is refused too, so that any distance can be negated.
  if (__builtin_sub_overflow(to, from, &distance) || distance == INT64_MIN || from == INT64_MIN)
    fail(ErrorClass::count, "the datatype reaches from byte {} to byte {}, which does not fit in 64 bits",
         from, to);
  return distance;
}

}  // namespace

TypeBuilder::TypeBuilder(ConstructorCall constructor) : type_(new Datatype) {
  type_->owned_ = new Datatype::OwnedData{std::move(constructor)};
}

void TypeBuilder::Bound::extend(Size position, bool position_is_marker, bool is_lower) {
  if (is_marker && !position_is_marker) return;
  if (!value || is_marker != position_is_marker || (position < *value) == is_lower) value = position;
  is_marker = position_is_marker;
}

TypeBuilder& TypeBuilder::add(const Datatype& old, Size displacement, Size length, Size count, Size stride) {
  if (count < 0) fail(ErrorClass::count, "the count is {}; it cannot be negative", count);
  if (length < 0) fail(ErrorClass::arg, "a block length is {}; it cannot be negative", length);
  const bool has_markers = old.has_lower_marker_ || old.has_upper_marker_;
  if (count == 0 || length == 0 || (old.size_ == 0 && !has_markers)) return *this;

  // `least` and `most` are the lowest and the highest displacement of any copy of `old`.
  const Size along = checked_multiply(length - 1, old.extent_), across = checked_multiply(count - 1, stride);
  const Size least =
      checked_add(displacement, checked_add(std::min<Size>(along, 0), std::min<Size>(across, 0)));
  const Size most =
      checked_add(displacement, checked_add(std::max<Size>(along, 0), std::max<Size>(across, 0)));
  lower_.extend(checked_add(least, old.lower_bound_), old.has_lower_marker_, true);
  upper_.extend(checked_add(most, old.lower_bound_ + old.extent_), old.has_upper_marker_, false);
  if (old.size_ == 0) return *this;

  true_lower_.extend(checked_add(least, old.true_lower_bound_), false, true);
  true_upper_.extend(checked_add(most, old.true_lower_bound_ + old.true_extent_), false, false);
  type_->true_extent_ = checked_distance(*true_lower_.value, *true_upper_.value);
  add_member(old, checked_multiply(count, length));

  LayoutBuilder& layouts = type_->owned_->layouts;
  Layout placed = old.layout_;
  placed.offset += displacement;
  layouts.append(layouts.repeat(layouts.repeat(placed, length, old.extent_), count, stride));
  return *this;
}

void TypeBuilder::add_member(const Datatype& old, Size count) {
  type_->size_ = checked_add(type_->size_, checked_multiply(count, old.size_));
  std::vector<Datatype::Member>& members = type_->owned_->members;
  if (!members.empty() && members.back().type == &old) {
    members.back().count += count;
  } else {
    members.push_back({count, &old});
    if (!old.is_predefined()) type_->owned_->parents.emplace_back(&old);
    type_->alignment_ = std::max(type_->alignment_, old.alignment_);
  }
}

TypeBuilder& TypeBuilder::resize(Size lower_bound, Size extent) {
  lower_ = {lower_bound, true};
  upper_ = {checked_add(lower_bound, extent), true};
  return *this;
}

TypeBuilder& TypeBuilder::pad() {
  if (!upper_.value || upper_.is_marker) return *this;
  const Size excess = checked_distance(*lower_.value, *upper_.value) % type_->alignment_;
  if (excess > 0) upper_.value = checked_add(*upper_.value, type_->alignment_ - excess);
  return *this;
}

TypeBuilder& TypeBuilder::reinterpret(const Datatype& basic) {
  if (type_->size_ == 0) return *this;
  if (basic.size_ == 0 || type_->size_ % basic.size_ != 0)
    fail(ErrorClass::type, "{} bytes are no whole number of {}", type_->size_, facts_of(basic.id()).name);
  type_->owned_->members = {{type_->size_ / basic.size_, &basic}};
  return *this;
}

void TypeBuilder::sum_up_members() {
  Datatype& type = *type_;
  type.members_ = type.owned_->members;
  // An empty type still has the basic type of its parent, so that an operation accepts it.
  if (!type.members_.empty())
    type.basic_ = type.members_[0].type->basic_;
  else if (!type.owned_->constructor.types.empty())
    type.basic_ = type.owned_->constructor.types[0]->basic_;
  for (const Datatype::Member& member : type.members_) {
    if (member.type->basic_ != type.basic_) type.basic_ = nullptr;
    type.elements_ += member.count * member.type->elements_;
    type.external32_size_ += member.count * member.type->external32_size_;
  }
}

TypeRef TypeBuilder::finish() {
  Datatype& type = *type_;
  sum_up_members();
  type.lower_bound_ = lower_.value.value_or(0);
  type.extent_ = checked_distance(type.lower_bound_, upper_.value.value_or(0));
  type.has_lower_marker_ = lower_.is_marker;
  type.has_upper_marker_ = upper_.is_marker;
  type.true_lower_bound_ = true_lower_.value.value_or(0);
  type.layout_ = type.owned_->layouts.finish();
  type.is_contiguous_ = type.layout_.is_run();
  type.is_dense_ = type.is_contiguous_ && (type.extent_ == type.size_ || type.size_ == 0);
  return type_;
}

}  // namespace weft
