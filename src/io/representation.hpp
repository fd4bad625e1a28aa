// Data representations: the format of values in a file, where it differs from their format in memory.
#pragma once

#include <string>

#include "datatype/buffer.hpp"

namespace weft::io {

// api/ derives the user's representations from this class.
class Representation : public Counted {
 public:
  // The size of some values: their number, their bytes in memory and their bytes in the file.
  struct Amount {
    Size elements = 0;
    Size native = 0;
    Size stored = 0;
  };

  explicit Representation(std::string known_as) : name(std::move(known_as)) {}
  virtual ~Representation() = default;

  static Ref<const Representation> external32();

  // The datatype's layout in a file: the same constructors, with each basic type as its stored bytes.
  TypeRef stored_form(const Datatype&) const;
  // Measures `count` elements, or as many of their leading basic values as fit in `limit` bytes of a file.
  Amount measure(const Datatype&, Size count, Size limit = INT64_MAX) const;

  virtual bool is_users() const { return false; }
  virtual void encode(const Buffer& from, std::byte* to, const Amount&) const = 0;
  virtual void decode(const std::byte* from, const Buffer& to, const Amount&) const = 0;

  const std::string name;

 protected:
  // The bytes that a basic type takes in a file.
  virtual Size stored_size(const Datatype&) const = 0;
};

// Null for "native".
using RepresentationRef = Ref<const Representation>;

}  // namespace weft::io
