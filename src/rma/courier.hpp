// Carries a window's accesses to their targets, as messages or as reads and writes of the transport, and
// knows when they are complete.
//
// Links keep order, so the answer to any question confirms every write that was sent before it. A call waits
// while its link is full or too much is under way, which bounds the memory at both ends.
#pragma once

#include <optional>
#include <unordered_map>

#include "p2p/team.hpp"
#include "rma/errand.hpp"
#include "rma/runs.hpp"

namespace weft::rma {

class Courier : Pinned {
 public:
  explicit Courier(const Team& team) : team_(team) {}
  ~Courier();

  Channel& channel_to(int rank);

  // One message that changes the target's memory; the payload is copied.
  void tell(Channel& channel, const Order& order, Bytes payload);
  // One message whose answer goes to `into`.
  void ask(Channel& channel, const Order& order, Bytes payload, const Slice& into, Tally* tally);
  // Contiguous data of any size. With a key, the transport is asked to move it without the target's help.
  void put(Channel& channel, Bytes data, std::uint64_t address, const std::optional<RemoteKey>& key,
           Tally* tally);
  void get(Channel& channel, const Slice& into, std::uint64_t address, const std::optional<RemoteKey>& key,
           Tally* tally);

  // Waits for the answer. `run` is null except in a dynamic window, and `purpose` is for its error.
  Facts locate(Channel& channel, const Run* run, Action purpose);

  bool is_idle() const { return errands_.empty() && unconfirmed_.empty() && failed_.empty(); }
  // Asks for the confirmation of all writes so far. A null channel stands for all.
  void confirm(Channel* channel);
  // For a caller that will confirm them in another way. False if there were none.
  bool forget_unconfirmed();
  // Waits for all errands so far.
  void settle(Channel* channel);
  // Throws the first error that no call has reported yet.
  void report_errors(Channel* channel);

  void on_answer(int rank, Bytes payload);
  void on_refusal(int rank, const Refusal& refusal);
  std::byte* receive_buffer(int rank) const;
  void on_failure(const Peer& peer, const Error& why);

 private:
  class Delivery;
  class Direct;

  void wait_for_room(Channel& channel);
  void deliver(Channel& channel, Bytes data, std::uint64_t address, Tally* tally);
  void fetch(Channel& channel, const Slice& into, std::uint64_t address, Tally* tally);
  void send_question(Channel& channel, const Order& order, Bytes payload, const Slice& into, Tally* tally);
  void send_flush(Channel& channel, Tally* tally);
  bool start_direct(Channel& channel, Action action, MutableBytes local, std::uint64_t address,
                    const RemoteKey& key, Tally* tally);
  void note_write(Channel& channel);
  void keep_error(Channel& channel, const Error& error);
  void begin(Errand& errand);
  void finish(Errand& errand, const Error* error);
  void finish_question(Channel& channel, const Error* error);

  const Team& team_;
  std::unordered_map<int, Channel> channels_;
  List<Errand, Courier> errands_;
  List<Channel, Channel> unconfirmed_;
  List<Channel, Error> failed_;  // those with an error to report
  std::uint64_t last_serial_ = 0;
  Size errand_count_ = 0;
  Size copied_bytes_ = 0;  // that targets may have to keep for answers
  unsigned calls_ = 0;
};

}  // namespace weft::rma
