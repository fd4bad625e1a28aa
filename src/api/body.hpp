// The argument types that all bodies share. A "body" is the hand-written function behind an MPI call; the
// generated entry point decodes the arguments and calls it (see spec/README.md).
#pragma once

#include "api/errors.hpp"
#include "api/kinds/buffers.hpp"
#include "api/kinds/handles.hpp"
#include "api/kinds/numbers.hpp"
#include "api/kinds/ranks.hpp"
#include "api/kinds/requests.hpp"
#include "api/kinds/statuses.hpp"
#include "api/kinds/text.hpp"
#include "api/objects/group.hpp"
#include "api/objects/op.hpp"
#include "api/state.hpp"
