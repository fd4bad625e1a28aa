#include "api/kinds/text.hpp"

namespace weft::api {
namespace {

std::string_view limited_string(Arg<const char*> given, int max_length, ErrorClass error_class) {
  if (!given.value) reject_null(given.name, error_class);
  const std::string_view text(given.value, strnlen(given.value, max_length + 1));
  if (std::ssize(text) > max_length)
    fail(error_class, "{} is \"{}...\", which is longer than {} characters", given.name, text.substr(0, 32),
         max_length);
  return text;
}

}  // namespace

std::string_view decode::string(Arg<const char*> given) { return &pointee(given); }

std::string_view decode::info_key(Arg<const char*> given) {
  const std::string_view key = limited_string(given, abi.max_info_key - 1, ErrorClass::info_key);
  if (key.empty()) fail(ErrorClass::info_key, "{} is empty", given.name);
  return key;
}

std::string_view decode::info_value(Arg<const char*> given) {
  return limited_string(given, abi.max_info_val, ErrorClass::info_value);
}

OutString::OutString(Arg<char*> pointer, Size capacity, int* length)
    : pointer_(&decode::pointee(pointer)), capacity_(capacity), length_(length) {}

void OutString::operator=(std::string_view text) const {
  const std::size_t copied = text.copy(pointer_, capacity_ - 1);
  pointer_[copied] = '\0';
  if (length_) *length_ = static_cast<int>(copied);
}

void copy_and_measure(std::string_view text, Arg<char*> pointer, int& length) {
  if (length < 0)
    fail(ErrorClass::arg, "the length of {} is {}, but must not be negative", pointer.name, length);
  if (length > 0) OutString(pointer, length) = text;
  length = static_cast<int>(text.size() + 1);
}

}  // namespace weft::api
