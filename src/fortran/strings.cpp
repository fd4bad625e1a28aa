#include "fortran/strings.hpp"

#include <string_view>

#include "fortran/arguments.hpp"

namespace weft::fortran {

std::string without_padding(const char* text, std::size_t length) {
  return {text, std::string_view(text, length).find_last_not_of(' ') + 1};
}

std::string trimmed(const char* text, std::size_t length) {
  const std::size_t blanks = std::min(std::string_view(text, length).find_first_not_of(' '), length);
  return without_padding(text + blanks, length - blanks);
}

// `c_text_` starts without a null character, so finding one shows that the call wrote to it.
OutString::OutString(char* text, std::size_t length, std::size_t c_length)
    : text_(text), length_(length), c_text_(std::max(length + 1, c_length), ' ') {}

OutString::~OutString() {
  const std::size_t written = c_text_.find('\0');
  if (written != std::string::npos) {
    const std::size_t copied = c_text_.copy(text_, std::min(written, length_));
    std::fill(text_ + copied, text_ + length_, ' ');
  }
  if (capacity_ && (written != std::string::npos || c_capacity_ != capacity_given_))
    *capacity_ = c_capacity_ - 1;
}

int* OutString::capacity(int* length) {
  capacity_ = length;
  c_capacity_ = capacity_given_ = *length > 0 ? at_most(*length) + 1 : *length;
  return &c_capacity_;
}

void OutString::measure(int* length) const {
  if (c_text_.find('\0') != std::string::npos) *length = at_most(*length);
}

Strings::Strings(const char* first, std::size_t length, std::optional<int> count, int stride) {
  for (int i = 0; (!count || i < *count) && !is_no_arguments(first); ++i) {
    std::string text = trimmed(first + length * stride * i, length);
    if (!count && text.empty()) break;
    strings_.push_back(std::move(text));
  }
}

char** Strings::get() {
  pointers_.clear();
  for (std::string& text : strings_) pointers_.push_back(text.data());
  pointers_.push_back(nullptr);
  return pointers_.data();
}

ArgumentLists::ArgumentLists(const char* first, std::size_t length, int count) {
  for (int i = 0; i < count && !is_no_arguments(first); ++i)
    lists_.emplace_back(first + length * i, length, std::nullopt, count);
  for (Strings& list : lists_) pointers_.push_back(list.get());
}

}  // namespace weft::fortran
