// Hands a group to the program.
#pragma once

#include "api/body.hpp"

namespace weft::api {

// A group without members is MPI_GROUP_EMPTY.
void output_group(Out<GroupObject> output, Ref<const Group> group, const Ref<BsendScope>& session);

}  // namespace weft::api
