// Error codes. Weft makes a new code for each error, so that MPI_Error_string can return that error's own
// message; the latest 120 messages are kept. Users can add classes and codes too.
//
// Open MPI's ABI has no numbers for such codes, and its programs compare codes with classes. There the code
// is the class, which stands for its latest message. Programs do the same with the classes of fault
// tolerance.
#pragma once

#include <map>
#include <set>
#include <string_view>
#include <vector>

#include "api/abi.hpp"
#include "base/error.hpp"

namespace weft::api {

// The number, name and description of a standard error class.
// The texts are arrays, not pointers, so that loading the library has nothing to relocate.
struct StandardClass {
  int AbiConstants::*constant;
  char name[32];
  char meaning[48];

  int number() const { return abi.*constant; }
};

const StandardClass& standard_class(ErrorClass wanted);
const StandardClass* find_standard_class(int number);

// remember(), class_of() and text_of() must work when the heap is exhausted, since that may be the error.
class ErrorCodes {
 public:
  // Returns a new code that stands for `message`.
  int remember(ErrorClass error_class, std::string_view message);

  // Nothing if the number is no error code.
  std::optional<int> class_of(int code) const;
  // Valid until the next call on this object.
  std::string_view text_of(int code);

  int add_class();
  int add_code(int error_class);
  void set_text(int code, std::string_view text);
  void remove_class(int error_class);
  void remove_code(int code);
  void remove_text(int code);

  // The attribute MPI_LASTUSEDCODE points here.
  int last_class = abi.err_lastcode;

 private:
  struct Remembered {
    int code = 0;
    std::string message;
  };
  struct Added {
    int error_class;
    std::optional<std::string> text;
    Size codes = 0;  // of a class: the added codes that belong to it
  };

  // A code with a message is its class plus a multiple of `stride`. All such codes lie above the MPI_T error
  // classes and below the standard ABI's MPI_ERR_LASTCODE.
  static constexpr int stride = 128;
  static constexpr int first_multiple = 8;
  static constexpr int kept = 128 - first_multiple;

  static bool codes_are_classes() { return abi.err_lastcode < first_multiple * stride; }
  static bool is_own_code(int number) {
    return codes_are_classes() || (number >= abi.err_proc_failed && number <= abi.err_revoked);
  }
  static bool is_multiple(int code) {
    return !codes_are_classes() && code >= first_multiple * stride && code < stride * 128;
  }
  // The place of a code's message in `recent_`.
  static std::size_t index_of(int code) {
    if (codes_are_classes()) return code;
    return is_own_code(code) ? kept + code - abi.err_proc_failed : code / stride - first_multiple;
  }
  int next_number() const { return (added_.empty() ? abi.err_lastcode : added_.rbegin()->first) + 1; }
  Added& added(int code);

  std::vector<Remembered> recent_;
  std::array<char, 96> class_text_;
  int next_ = 0;
  std::map<int, Added> added_;
  std::set<int> added_classes_;
};

}  // namespace weft::api
