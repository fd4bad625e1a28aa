// Describes this rank's state as rows of a ReportTable, in terms of the program's calls, ranks and tags.
#pragma once

#include "watch/deadlock/wait_inspector.hpp"
#include "watch/report/table.hpp"

namespace weft::watch {

// A row for each waiting thread, and hints at the likely cause.
ReportTable describe_rank_state(Endpoint& endpoint, const Observation& seen, const ThreadInspector& threads,
                                const Modules& modules);

// The rank's last few collective calls, up to number `sequence`, on the team with this context.
ReportTable past_calls(Endpoint& endpoint, ContextId context, int sequence, const ThreadInspector& threads,
                       const Modules& modules);

// For MPI_Finalize: adds a hint for a request that the program has not completed. `work` may be null.
void add_open_request(ReportTable& table, Endpoint& endpoint, const Request* work, const std::string& site);
// Adds hints for the program's messages that have arrived here and have not been received.
void add_unreceived_messages(ReportTable& table, Endpoint& endpoint);

}  // namespace weft::watch
