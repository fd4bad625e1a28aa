// How values are written in a file, where that differs from memory.
#pragma once

#include <string>
#include <utility>

#include "base/ref.hpp"
#include "base/types.hpp"
#include "datatype/buffer.hpp"

namespace weft::io {

// api/ derives the user's representations from this class.
class Representation : public Counted {
 public:
  // The same values, measured three ways.
  struct Amount {
    Size elements = 0;
    Size native = 0;
    Size stored = 0;
  };

  explicit Representation(std::string known_as) : name(std::move(known_as)) {}
  virtual ~Representation() = default;

  static Ref<const Representation> external32();

  // The type as it lies in a file: made the same way, of bytes in the place of each basic type.
  TypeRef stored_form(const Datatype&) const;
  // The leading whole values of `count` elements that take up at most `limit` bytes in a file.
  Amount measure(const Datatype&, Size count, Size limit = INT64_MAX) const;

  virtual void encode(const Buffer& from, std::byte* to, const Amount&) const = 0;
  virtual void decode(const std::byte* from, const Buffer& to, const Amount&) const = 0;

  const std::string name;

 protected:
  // Of a predefined type that is no pair.
  virtual Size stored_size(const Datatype&) const = 0;
};

// Null for "native".
using RepresentationRef = Ref<const Representation>;

}  // namespace weft::io
