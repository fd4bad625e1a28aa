// Converts between Fortran's strings, which have a length and are padded with blanks, and C's.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace weft::fortran {

std::string without_padding(const char* text, std::size_t length);
std::string trimmed(const char* text, std::size_t length);

// A C string for a call to fill. If the call does, the destructor copies the text to the Fortran string.
class OutString {
 public:
  // The C call may write `c_length` characters, however short the Fortran string is.
  OutString(char* text, std::size_t length, std::size_t c_length);
  OutString(const OutString&) = delete;
  ~OutString();

  char* get() { return c_text_.data(); }
  int at_most(int wanted) const { return static_cast<int>(std::min<long>(wanted, length_)); }
  // Converts an in-out length argument, which in C counts the terminating null character.
  int* capacity(int* length);
  // Limits the length that the C call returned to that of the Fortran string.
  void measure(int* length) const;

 private:
  char* text_;
  std::size_t length_;
  std::string c_text_;
  int* capacity_ = nullptr;
  int capacity_given_ = 0, c_capacity_ = 0;
};

// An array of strings as a list that ends in a null pointer.
class Strings {
 public:
  // Without a count, takes the strings up to the first blank one. MPI_ARGV_NULL has none.
  Strings(const char* first, std::size_t length, std::optional<int> count = std::nullopt, int stride = 1);
  char** get();

 private:
  std::vector<std::string> strings_;
  std::vector<char*> pointers_;
};

// The rows of an array with the shape (count, *).
class ArgumentLists {
 public:
  ArgumentLists(const char* first, std::size_t length, int count);
  char*** get() { return pointers_.empty() ? nullptr : pointers_.data(); }

 private:
  std::vector<Strings> lists_;
  std::vector<char**> pointers_;
};

}  // namespace weft::fortran
