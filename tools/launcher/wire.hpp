// The messages between the front end, the relays and the agents, and their encoding.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/types.hpp"

namespace weft::launcher {

inline constexpr int all_nodes = -1;

enum class Kind : std::int32_t {
  // Between neighbours in the tree.
  plan,  // run nodes `node` up to `value`, as the plan in `data` says
  ping,
  done,  // nothing is left running below the sender

  // From the front end to the agents.
  values,        // `data` has keys and values for all nodes; `value` is 1 if the fence is complete
  addresses,     // `data` has what node `value` has published
  input,         // `data` is input for the ranks of `node` that read it; empty at its end
  reserved,      // `data` is the SlotGrant for request number `rank` of `node`
  signal,        // pass signal `value` on
  slurm_signal,  // the same for a signal from Slurm, which a relay also sends to its own agent
  end,           // end the ranks, which may take `value` milliseconds to exit by themselves; if `rank` is 1,
                 // also the spawned jobs that are detached
  locate,        // send Kind::rank_states
  resume,        // a debugger has attached, so the ranks may pass MPI_Init
  kill,          // a rank has aborted a communicator, whose ranks `data` has

  // In both directions, in a job that tolerates faults; see dead_ranks.hpp.
  died,      // `data` has ranks that have died
  job_over,  // all living ranks are in their `value`th MPI_Finalize

  // From the agents to the front end.
  output,       // `rank` wrote `data` to descriptor `value`; empty when it closes that
  input_taken,  // ready for more input; `value` is 1 if no rank of `node` reads it any more
  reserve,      // `data` is a SlotRequest of a spawned job, to which the agent has given the number `rank`
  release,      // that job has ended
  initialized,  // a rank has called MPI_Init for the `value`th time
  exited,       // `rank` exited cleanly after `value` calls of MPI_Init
  published,    // `data` has all keys and values of Weft's ranks on `node`
  fence,        // all ranks of `node` are in the fence; `data` has new keys and values for all nodes
  fetch,        // `node` wants what node `value` has published
  last_fetch,   // the same, after its own attempts to reach that node have failed
  note,         // `data` is for the user, who sees it once however often it is sent
  rank_states,  // `data` has where the ranks of `node` are; see rank_states.hpp
  processes,    // `data` has the processes of the ranks of `node`; see mpir.hpp
  profile,      // `data` is a piece of the profile record of `rank`; `value` is 1 in the last
  started,      // a rank has passed MPI_Init in a job that tolerates faults
  detach,    // to the spawning rank's agent: the mpiexec with process id `value` may outlive that rank's job
  outlived,  // the job has ended, but the agent waits for a spawned job that is detached; once a second
  abort_ranks,  // `rank` asks to end some ranks with status `value`; `data` has them and a message
  // The next five carry an exit status in `value` and a message for the user in `data`.
  death,        // how `rank` died, in a job that goes on; the message may be empty
  node_lost,    // in a job that tolerates faults
  failed,       // a rank or a node is gone, and the job cannot go on
  aborted,      // a rank asked for the job to be ended
  failed_late,  // a rank failed outside MPI, as after MPI_Finalize; the others may finish
  signalled,    // an agent or a relay was sent signal `value`
  slurm_stops,  // Slurm sent signal `value`, which asks to stop, to the ranks of `node`

  last = slurm_stops
};

struct Message {
  Kind kind;
  int node = all_nodes;  // where it goes, or comes from
  int rank = 0;
  int value = 0;
  std::string data;
};

// Appends numbers and strings to a string, the same way on every machine.
class Encoder {
 public:
  explicit Encoder(std::string& bytes) : bytes_(bytes) {}

  void operator()(int number);
  void operator()(std::string_view text);
  void operator()(const std::vector<std::string>& texts);
  void operator()(const std::vector<int>& numbers);
  void operator()(const Message& message);

 private:
  std::string& bytes_;
};

// Reads what an Encoder wrote, and throws if the bytes run out.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }
  void operator()(int& number);
  void operator()(std::string& text);
  void operator()(std::vector<std::string>& texts);
  void operator()(std::vector<int>& numbers);

 private:
  std::string_view take(int count);

  std::string_view rest_;
};

std::string encode_ranks(const std::vector<int>& ranks);
std::vector<int> decode_ranks(std::string_view bytes);

inline constexpr int longest_message = 64 * MiB;

// Removes the first message from `bytes`. Nothing if it is incomplete; throws if it is garbled.
std::optional<Message> take_message(std::string_view& bytes);

}  // namespace weft::launcher
