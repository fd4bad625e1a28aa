// The table of simulated time, traffic and memory that `weft sim --stats` prints.
#pragma once

#include <string>
#include <vector>

#include "sim/network/fabric.hpp"
#include "sim/plan.hpp"
#include "sim/rank.hpp"

namespace weft::sim {

std::string describe_run(const Plan& plan, const std::vector<Rank>& ranks, Fabric& fabric);

}  // namespace weft::sim
