// Packing into the user's own buffers.
#include "api/body.hpp"
#include "base/checked.hpp"
#include "datatype/host_copy.hpp"

namespace weft::api::calls {
namespace {

// The next `size` bytes of a buffer of packed data. The position moves past them.
Buffer advance_packed(State& state, Arg<const void*> buffer, Size capacity, const OutSize& position,
                      Size size) {
  const Size at = position.get();
  if (at < 0) reject_negative("position", at, ErrorClass::arg);
  if (size == 0) return {};
  if (!buffer.value) reject_null(buffer.name);
  if (capacity < at || size > capacity - at)
    fail(ErrorClass::truncate, "{} bytes at position {} do not fit in the {} bytes of {}", size, at, capacity,
         buffer.name);
  position = at + size;
  return located(state, Buffer::displace(buffer.value, at), size, Datatype::byte());
}

std::byte* start_of(const Buffer& packed) { return static_cast<std::byte*>(packed.base); }

Size external_size(std::string_view representation, Size count, const Datatype& type) {
  if (representation != "external32")
    fail(ErrorClass::unsupported_datarep, "datarep is '{}', but packing knows only 'external32'",
         representation);
  return checked_multiply(count, type.external32_size());
}

}  // namespace

void pack(State& state, const Buffer& from, void* to, Size capacity, const OutSize& position, CommObject&) {
  const Buffer packed = advance_packed(state, {to, "outbuf"}, capacity, position, from.size());
  packed.device ? copy(from, packed, packed.count) : from.copy_out(0, start_of(packed), packed.count);
}

void unpack(State& state, const void* from, Size capacity, const OutSize& position, const Buffer& to,
            CommObject&) {
  const Buffer packed = advance_packed(state, {from, "inbuf"}, capacity, position, to.size());
  packed.device ? copy(packed, to, packed.count) : to.copy_in(0, start_of(packed), packed.count);
}

void pack_size(State&, Size count, const Datatype& type, CommObject&, const OutSize& size) {
  size.set_or_undefined(checked_multiply(count, type.size()));
}

void pack_external(State& state, std::string_view representation, const Buffer& from, void* to, Size capacity,
                   const OutSize& position) {
  const Size size = external_size(representation, from.count, *from.type);
  const Buffer packed = advance_packed(state, {to, "outbuf"}, capacity, position, size);
  if (!packed.device) return pack_external32(from, start_of(packed));
  const HostCopy staged(packed);
  pack_external32(from, start_of(staged.buffer()));
  staged.store();
}

void unpack_external(State& state, std::string_view representation, const void* from, Size capacity,
                     const OutSize& position, const Buffer& to) {
  const Size size = external_size(representation, to.count, *to.type);
  const Buffer packed = advance_packed(state, {from, "inbuf"}, capacity, position, size);
  unpack_external32(start_of(packed.device ? HostCopy(packed).load() : packed), to, to.size());
}

void pack_external_size(State&, std::string_view representation, Size count, const Datatype& type,
                        const OutSize& size) {
  size = external_size(representation, count, type);
}

}  // namespace weft::api::calls
