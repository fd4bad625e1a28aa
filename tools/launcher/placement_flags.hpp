// The values of the flags and variables that map ranks to hosts and bind them to CPUs.
#pragma once

#include <string>
#include <string_view>

#include "launcher/flags.hpp"

namespace weft::launcher {

// Open MPI's and Hydra's. `request` is the option as the user gave it.
void apply_binding(OptionParser& parser, std::string_view text, const std::string& request);
void read_binding(OptionParser& parser);
void apply_mapping(OptionParser& parser, std::string_view text);
void read_mapping(OptionParser& parser);
void read_ranking(OptionParser& parser);
void read_ranks_in_file(OptionParser& parser);
void read_rank_map(OptionParser& parser);
void read_host_order(OptionParser& parser);
// `level` may be "node". Every host is assumed to have as many domains as this one.
void set_ranks_per_domain(OptionParser& parser, int ranks, std::string_view level);
void set_cpus_per_rank(OptionParser& parser, std::string_view count);
void set_cpu_list(OptionParser& parser, std::string_view list);

// Intel MPI's: I_MPI_PIN_DOMAIN, I_MPI_PIN_PROCESSOR_LIST, I_MPI_PIN_ORDER, -binding and -cpu-bind.
void read_intel_domain(OptionParser& parser);
void read_intel_processors(OptionParser& parser);
void read_intel_order(OptionParser& parser);
void read_intel_binding(OptionParser& parser);
void read_intel_cpu_bind(OptionParser& parser);
// MV2_CPU_MAPPING.
void read_mvapich_mapping(OptionParser& parser);

// Call when all flags and variables have been read. Combines those that depend on each other.
void settle_binding(OptionParser& parser);

}  // namespace weft::launcher
