// Data representations: the standard's three, and those that the user registers.
#pragma once

#include "api/body.hpp"
#include "api/objects/file.hpp"

namespace weft::api {

io::RepresentationRef find_representation(State& state, std::string_view name);

}  // namespace weft::api
