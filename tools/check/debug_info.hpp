// The program's variables, from the symbols and the DWARF in its own files. Each function is read once.
#pragma once

#include <elfutils/libdw.h>

#include <optional>
#include <vector>

#include "check/type_signature.hpp"

namespace weft::check {

struct Variable {
  // The scalar that holds the byte at `offset`; nothing in a union, a pointer, padding or an array of bytes.
  struct Part {
    Scalar scalar;
    Size offset;  // of its first byte
    const char* type_name;
  };
  std::optional<Part> part_at(Size offset) const;

  const char* name;
  Dwarf_Die type;
  Size size;
  bool is_static;
  std::intptr_t location;  // the address if static, or else the offset from the frame base
  bool is_in_scope;
};

// The variables that have a fixed place, of the function that is running at some return address.
struct Function {
  // What the offsets of its variables count from. The stack pointer, which optimised code from Clang names,
  // is of no use: at a call it has moved by the arguments that were pushed.
  enum class FrameBase : std::uint8_t { unknown, cfa, frame_pointer };

  FrameBase frame_base = FrameBase::unknown;
  std::vector<Variable> variables;  // with the static ones of its source file
};

// DWARF's number for it; -1 on a processor where it is not known.
#if defined(__x86_64__)
inline constexpr int frame_pointer_register = 6;
#elif defined(__aarch64__)
inline constexpr int frame_pointer_register = 29;
#else
inline constexpr int frame_pointer_register = -1;
#endif

// Empty without debug information. Valid until the next call of either function.
const Function& function_at(const void* return_address);

// A static object, as the symbol table has it.
struct Symbol {
  const char* name;
  std::uintptr_t start, end;
};
std::optional<Symbol> symbol_at(std::uintptr_t address);

}  // namespace weft::check
