// The environment variables with which Weft's mpiexec starts a rank.
#pragma once

namespace weft::job_variable {

inline constexpr char rank[] = "WEFT_JOB_RANK";
inline constexpr char secret[] = "WEFT_JOB_SECRET";
// The name of the agent's NodeListener, and an inherited socket that is connected to it. The name serves
// behind a wrapper that closes descriptors, and the socket behind one that changes the network namespace.
inline constexpr char agent[] = "WEFT_JOB_AGENT";
inline constexpr char agent_descriptor[] = "WEFT_JOB_AGENT_FD";
// The name by which the job knows this host, for the mpiexec of a job that the rank spawns.
inline constexpr char host[] = "WEFT_JOB_HOST";
// The value of -initial-errhandler, in lower case.
inline constexpr char initial_errhandler[] = "WEFT_JOB_INITIAL_ERRHANDLER";
// With a setting's name appended: "VALUE ORIGIN", if that value was translated from another MPI's setting.
inline constexpr char origin_of[] = "WEFT_JOB_ORIGIN_OF_";
// The paths of Weft's libraries, with colons between, for tools/launcher/redirect/redirect.c.
inline constexpr char libraries[] = "WEFT_JOB_LIBRARIES";

}  // namespace weft::job_variable
