// Checks translated settings against the host on which they are to apply.
//
// Job scripts and shell profiles name adapters and interfaces of other machines, which the other MPIs often
// never look at. Weft refuses a WEFT_* setting that it cannot honour, so such a translation is dropped.
#pragma once

#include <string>
#include <vector>

#include "launcher/environment.hpp"
#include "launcher/plan.hpp"

namespace weft::launcher {

// Removes from `environment` the translated settings that would leave this host's ranks without a transport.
// Returns notes for the user, which name the settings as the user gave them.
std::vector<std::string> drop_unusable_translations(const Plan& plan, Environment& environment);
// The same for a job that is taken to need a network. The first two arguments are as in Plan.
std::vector<std::string> drop_absent_devices(const std::vector<std::string>& translations,
                                             const std::string& tcp_excluded_by, Environment& environment);

// `message`, and a line for each translated setting that it mentions, which says where that came from.
std::string with_origins(const Plan& plan, std::string message);

}  // namespace weft::launcher
