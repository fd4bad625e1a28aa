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
// If the job needs a network from its start, returns notes that name the settings as the user gave them.
std::vector<std::string> drop_unusable_translations(const Plan& plan, Environment& environment);
// The same for a job that is taken to need a network. The first two arguments are as in Plan.
std::vector<std::string> drop_absent_devices(const std::vector<std::string>& translations,
                                             const std::string& tcp_excluded_by, Environment& environment);

// Tells the ranks which settings are translated, so that they drop those with which a fabric does not open.
void record_origins(const std::vector<std::string>& translations, Environment& environment);
// What record_origins has left in the environment of a rank that starts a job, as in Plan::translations.
std::vector<std::string> recorded_origins(const Environment& environment);

// `message`, and a line for each translated setting that it mentions, which says where that came from.
std::string with_origins(const Plan& plan, std::string message);

}  // namespace weft::launcher
