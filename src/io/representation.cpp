#include "io/representation.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/checked.hpp"
#include "datatype/constructors.hpp"

namespace weft::io {
namespace {

class External32 final : public Representation {
 public:
  External32() : Representation("external32") {}

  void encode(const Buffer& from, std::byte* to, const Amount&) const override { pack_external32(from, to); }
  void decode(const std::byte* from, const Buffer& to, const Amount& amount) const override {
    unpack_external32(from, to, amount.native);
  }

 private:
  Size stored_size(const Datatype& scalar) const override { return scalar.external32_size(); }
};

// Computes a value for `type` from those of the types that it uses, each once. Types can nest too deeply for
// recursion. `for_each_used(type, visit)` lists the types that one uses.
template <class Value>
const Value& bottom_up(const Datatype& type, std::unordered_map<const Datatype*, Value>& values,
                       const auto& for_each_used, const auto& compute) {
  for (std::vector stack{&type}; !stack.empty();) {
    const Datatype* next = stack.back();
    const std::size_t height = stack.size();
    if (!values.contains(next)) {
      for_each_used(*next, [&](const Datatype* used) {
        if (!values.contains(used)) stack.push_back(used);
      });
      if (stack.size() > height) continue;
      values.emplace(next, compute(*next));
    }
    stack.pop_back();
  }
  return values.at(&type);
}

}  // namespace

RepresentationRef Representation::external32() { return make_ref<External32>(); }

TypeRef Representation::stored_form(const Datatype& whole) const {
  std::unordered_map<const Datatype*, TypeRef> forms;
  const auto for_each_argument = [](const Datatype& type, const auto& visit) {
    if (!type.is_predefined())
      for (const TypeRef& old : type.constructor()->types) visit(old.get());
  };
  return bottom_up(whole, forms, for_each_argument, [&](const Datatype& type) {
    if (type.is_predefined() && type.size() == 0) return TypeRef(&type);
    std::vector<const Datatype*> olds;
    for_each_argument(type, [&](const Datatype* old) { olds.push_back(forms.at(old).get()); });
    return olds.empty() ? types::contiguous(measure(type, 1).stored, Datatype::byte())
                        : types::remake(*type.constructor(), olds);
  });
}

Representation::Amount Representation::measure(const Datatype& whole, Size count, Size limit) const {
  if (count == 0 || whole.size() == 0) return {};
  std::unordered_map<const Datatype*, Amount> of_one;
  const auto add = [&](Amount& sum, const Datatype* type, Size times) {
    const Amount& one = of_one.at(type);
    sum = {sum.elements + times * one.elements, sum.native + checked_multiply(times, one.native),
           sum.stored + times * one.stored};
  };
  const auto for_each_member = [](const Datatype& type, const auto& visit) {
    for (const Datatype::Member& member : type.members()) visit(member.type);
  };
  bottom_up(whole, of_one, for_each_member, [&](const Datatype& type) {
    Amount one = type.members().empty() ? Amount{1, type.size(), stored_size(type)} : Amount{};
    for (const Datatype::Member& member : type.members()) add(one, member.type, member.count);
    return one;
  });

  // Adds members until one does not fit, and then the members of that one.
  Amount sum{};
  const Datatype::Member all{count, &whole};
  for (std::span<const Datatype::Member> left(&all, 1); !left.empty();) {
    const auto [wanted, type] = left.front();
    const Size fitting = std::min(wanted, (limit - sum.stored) / of_one.at(type).stored);
    add(sum, type, fitting);
    left = fitting == wanted ? left.subspan(1) : type->members();
  }
  return sum;
}

}  // namespace weft::io
