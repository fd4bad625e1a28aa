// Packing into the user's own buffers.
#pragma once

#include "api/body.hpp"

namespace weft::api::calls {

void pack(State&, const Buffer& from, void* to, Size capacity, const OutSize& position, CommObject&);
void unpack(State&, const void* from, Size capacity, const OutSize& position, const Buffer& to, CommObject&);
void pack_size(State&, Size count, const Datatype&, CommObject&, const OutSize& size);

void pack_external(State&, std::string_view representation, const Buffer& from, void* to, Size capacity,
                   const OutSize& position);
void unpack_external(State&, std::string_view representation, const void* from, Size capacity,
                     const OutSize& position, const Buffer& to);
void pack_external_size(State&, std::string_view representation, Size count, const Datatype&,
                        const OutSize& size);

}  // namespace weft::api::calls
