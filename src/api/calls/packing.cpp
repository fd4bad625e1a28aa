#include "api/calls/packing.hpp"

#include "base/checked.hpp"
#include "datatype/external32.hpp"

namespace weft::api::calls {
namespace {

// The next `size` bytes of a buffer of packed data. The position moves past them.
std::byte* advance_packed(Arg<const void*> buffer, Size capacity, const OutSize& position, Size size) {
  const Size at = position.get();
  if (at < 0) reject_negative("position", at, ErrorClass::arg);
  if (size == 0) return nullptr;
  if (!buffer.value) reject_null(buffer.name);
  if (capacity < at || size > capacity - at)
    fail(ErrorClass::truncate, "{} bytes at position {} do not fit in the {} bytes of {}", size, at, capacity,
         buffer.name);
  position = at + size;
  return Buffer::displace(buffer.value, at);
}

Size external_size(std::string_view representation, Size count, const Datatype& type) {
  if (representation != "external32")
    fail(ErrorClass::unsupported_datarep, "datarep is '{}', but packing knows only 'external32'",
         representation);
  return checked_multiply(count, type.external32_size());
}

}  // namespace

void pack(State&, const Buffer& from, void* to, Size capacity, const OutSize& position, CommObject&) {
  from.copy_out(0, advance_packed({to, "outbuf"}, capacity, position, from.size()), from.size());
}

void unpack(State&, const void* from, Size capacity, const OutSize& position, const Buffer& to, CommObject&) {
  to.copy_in(0, advance_packed({from, "inbuf"}, capacity, position, to.size()), to.size());
}

void pack_size(State&, Size count, const Datatype& type, CommObject&, const OutSize& size) {
  size.set_or_undefined(checked_multiply(count, type.size()));
}

void pack_external(State&, std::string_view representation, const Buffer& from, void* to, Size capacity,
                   const OutSize& position) {
  const Size size = external_size(representation, from.count, *from.type);
  pack_external32(from, advance_packed({to, "outbuf"}, capacity, position, size));
}

void unpack_external(State&, std::string_view representation, const void* from, Size capacity,
                     const OutSize& position, const Buffer& to) {
  const Size size = external_size(representation, to.count, *to.type);
  unpack_external32(advance_packed({from, "inbuf"}, capacity, position, size), to, to.size());
}

void pack_external_size(State&, std::string_view representation, Size count, const Datatype& type,
                        const OutSize& size) {
  size = external_size(representation, count, type);
}

}  // namespace weft::api::calls
