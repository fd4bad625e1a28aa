#include "api/error_codes.hpp"

#include <algorithm>
#include <new>

namespace weft::api {

// From spec/constants/errors.txt: those of ErrorClass in its order, and then those of the tool interface.
constexpr StandardClass standard_classes[] = {
#include "api/standard_classes.inc"
};
static_assert(standard_classes[static_cast<int>(ErrorClass::proc_failed)].constant == &Abi::err_proc_failed);

const StandardClass& standard_class(ErrorClass wanted) { return standard_classes[static_cast<int>(wanted)]; }

const StandardClass* find_standard_class(int number) {
  const auto* found = std::ranges::find(standard_classes, number, &StandardClass::number);
  return found != std::end(standard_classes) && number != absent_constant ? found : nullptr;
}

int ErrorCodes::remember(ErrorClass error_class, std::string_view message) {
  const int number = standard_class(error_class).number();
  const int code = is_own_code(number) ? number : (first_multiple + next_) * stride + number;
  try {
    recent_.resize(std::max(recent_.size(), index_of(code) + 1));
    recent_[index_of(code)] = {code, std::string(message)};
  } catch (const std::bad_alloc&) {
    return number;
  }
  if (code != number) next_ = (next_ + 1) % kept;
  return code;
}

std::optional<int> ErrorCodes::class_of(int code) const {
  if (const auto found = added_.find(code); found != added_.end()) return found->second.error_class;
  if (code == abi.err_lastcode) return code;
  const int number = is_multiple(code) ? code % stride : code;
  return find_standard_class(number) ? std::optional(number) : std::nullopt;
}

std::string_view ErrorCodes::text_of(int code) {
  if (const auto found = added_.find(code); found != added_.end())
    return found->second.text ? std::string_view(*found->second.text) : "";
  if (const std::size_t index = index_of(code);
      code > 0 && index < recent_.size() && recent_[index].code == code)
    return recent_[index].message;
  const StandardClass* known = find_standard_class(class_of(code).value_or(code));
  char* const text = class_text_.data();
  return {text, known ? fmt::format_to(text, "{} ({})", known->meaning, known->name)
                      : fmt::format_to(text, "error code {}", code)};
}

int ErrorCodes::add_class() {
  const int number = next_number();
  added_.emplace(number, Added{number});
  added_classes_.insert(number);
  return last_class = number;
}

int ErrorCodes::add_code(int error_class) {
  if (class_of(error_class) != error_class)
    fail(ErrorClass::arg, "errorclass is {}, which is no error class", error_class);
  const int code = added_.emplace(next_number(), Added{error_class}).first->first;
  if (added_.contains(error_class)) ++added(error_class).codes;
  return code;
}

ErrorCodes::Added& ErrorCodes::added(int code) {
  const auto found = added_.find(code);
  if (found == added_.end())
    fail(ErrorClass::arg, "{} is no error class or code that the program has added", code);
  return found->second;
}

void ErrorCodes::set_text(int code, std::string_view text) {
  if (std::ssize(text) >= abi.max_error_string)
    fail(ErrorClass::arg, "string has {} characters, which MPI_MAX_ERROR_STRING does not allow", text.size());
  added(code).text = text;
}

void ErrorCodes::remove_class(int error_class) {
  if (added(error_class).error_class != error_class)
    fail(ErrorClass::arg, "errorclass is {}, which is a code and not a class", error_class);
  if (added(error_class).text) fail(ErrorClass::arg, "error class {} still has a string", error_class);
  if (added(error_class).codes > 0)
    fail(ErrorClass::arg, "error class {} still has {} codes", error_class, added(error_class).codes);
  added_.erase(error_class);
  added_classes_.erase(error_class);
  last_class = added_classes_.empty() ? abi.err_lastcode : *added_classes_.rbegin();
}

void ErrorCodes::remove_code(int code) {
  if (added(code).error_class == code) fail(ErrorClass::arg, "errorcode is {}, which is a class", code);
  if (added(code).text) fail(ErrorClass::arg, "error code {} still has a string", code);
  if (const int owner = added(code).error_class; added_.contains(owner)) --added(owner).codes;
  added_.erase(code);
}

void ErrorCodes::remove_text(int code) {
  if (!added(code).text) fail(ErrorClass::arg, "error code {} has no string", code);
  added(code).text.reset();
}

}  // namespace weft::api
