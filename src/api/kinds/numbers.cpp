#include "api/kinds/numbers.hpp"

namespace weft::api {
namespace {

template <class Array>
std::vector<Size> copy_of_first(const Array& array, Size length) {
  std::vector<Size> values;
  for (Size i = 0; i < length; ++i) values.push_back(array[i]);
  return values;
}

}  // namespace

std::vector<Size> Sizes::first(Size length) const { return copy_of_first(*this, length); }
std::vector<Size> Counts::first(Size length) const { return copy_of_first(*this, length); }

void Counts::reject(Size index, Size value) const {
  reject_negative(fmt::format("{}[{}]", name(), index).c_str(), value, ErrorClass::count);
}

void OutSize::reject_too_large(const char* name, Size value) {
  fail(ErrorClass::value_too_large, "{} would be {}, which does not fit an int; use the call that ends in _c",
       name, value);
}

}  // namespace weft::api
