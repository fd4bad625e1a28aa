// The ids of the predefined datatypes, and the kind of value that each holds.
#pragma once

#include "base/types.hpp"

namespace weft {

enum class TypeId : std::uint8_t {
#define WEFT_SCALAR(id, ...) id,
#define WEFT_PAIR(id, ...) id,
#include "datatype/predefined.def"
  derived,
};

inline constexpr int predefined_type_count = static_cast<int>(TypeId::derived);

// The standard's groups, which decide the operations that a type accepts.
enum class Family : std::uint8_t {
  c_integer,
  fortran_integer,
  real,
  complex,
  logical,
  byte,
  pair,
  opaque,
  marker
};

// The binary format of a number. A complex value is two numbers.
// clang-format off
enum class NumberFormat : std::uint8_t {
  i8, i16, i32, i64, i128, u8, u16, u32, u64, f16, bf16, f32, f64, f128, long_double, none,
  plain_char = static_cast<char>(-1) < 0 ? i8 : u8,
};
// clang-format on

struct TypeFacts {
  const char* name;
  Family family;
  NumberFormat format;
  Size external_size;
  TypeId value = TypeId::derived, index = TypeId::derived;  // of a pair
};

inline constexpr TypeFacts type_facts[] = {
#define WEFT_SCALAR(id, name, family, format, external_size) \
  {name, Family::family, NumberFormat::format, external_size},
#define WEFT_PAIR(id, name, value, index) \
  {name, Family::pair, NumberFormat::none, 0, TypeId::value, TypeId::index},
#include "datatype/predefined.def"
    {"a derived datatype", Family::opaque, NumberFormat::none, 0},
};

constexpr const TypeFacts& facts_of(TypeId id) { return type_facts[static_cast<int>(id)]; }

}  // namespace weft
