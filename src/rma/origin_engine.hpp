// The origin's side of the accesses that loads and stores cannot do. It sends them as messages, or as direct
// reads and writes of the transport, and tracks their completion.
//
// A write is a message that needs no reply, and a request is one that does. Links keep order, so any reply
// confirms all writes that were sent before its request. A call waits while its link is full or too much is
// pending, which bounds the memory at both ends.
#pragma once

#include <unordered_map>

#include "rma/pending_operation.hpp"

namespace weft::rma {

class OriginEngine final : Waitable, NonMovable {
 public:
  explicit OriginEngine(const Team& team) : team_(team) {}
  ~OriginEngine();

  Channel& channel_to(int rank);

  // One message that changes the target's memory; the payload is copied.
  void send_write(Channel& channel, RmaHeader header, Bytes payload);
  // One message whose reply is copied to `into`.
  void send_request(Channel& channel, const RmaHeader& header, Bytes payload, const Slice& into,
                    CompletionCounter* counter);
  // Contiguous data of any size. With a key, the transport is asked to move it without the target's help.
  void put(Channel& channel, Bytes data, std::uint64_t address, const std::optional<RemoteKey>& key,
           CompletionCounter* counter);
  void get(Channel& channel, const Slice& into, std::uint64_t address, const std::optional<RemoteKey>& key,
           CompletionCounter* counter);

  // For a get that would otherwise be a system call. A target on this node that is inside MPI answers
  // messages sooner. Returns how many bytes have come, from the start of `into`, when the target first fails
  // to answer at once.
  Size get_quickly(Channel& channel, MutableBytes into, std::uint64_t address);

  // Asks the target where its memory is, and waits for the reply. In a dynamic window `run` is the memory in
  // question, and `purpose` names the access in an error message.
  MemoryInfo locate(Channel& channel, const Run* run, Action purpose);

  // The same for the GPU memory of a window that is not dynamic.
  gpu::Offer ask_for_offer(Channel& channel);

  bool is_idle() const { return operations_.empty() && unconfirmed_.empty() && failed_.empty(); }
  // Asks for a reply if writes are unconfirmed. Here and below, a null channel means all channels.
  void confirm(Channel* channel);
  // For a caller that confirms the writes in another way. False if there were none.
  bool forget_unconfirmed();
  // Waits for all operations that are pending now.
  void wait_for_operations(Channel* channel);
  // Before the window is freed, since a target may still read its memory for a quick get that was given up.
  void wait_for_late_replies();
  // Throws the first error that no call has reported yet.
  void report_errors(Channel* channel);

  void on_reply(int rank, Bytes payload, bool is_from_progress_thread);
  void on_ack(int rank, bool is_from_progress_thread);
  void on_range_error(int rank, const RangeError& range_error);
  std::byte* receive_buffer(int rank) const;
  void on_failure(const Peer& peer, const Error& why);
  // A request that completes with the operations that `start` counts.
  RequestPtr request_for(int rank, FunctionRef<void(CompletionCounter*)> start);

 private:
  class StreamedPut;
  class DirectTransfer;

  ErrorPtr ask(Channel& channel, const RmaHeader& header, Bytes payload, const Buffer& reply);
  void wait_for_space(Channel& channel);
  void put_by_messages(Channel& channel, Bytes data, std::uint64_t address, CompletionCounter* counter);
  void get_by_messages(Channel& channel, const Slice& into, std::uint64_t address,
                       CompletionCounter* counter);
  void start_request(Channel& channel, const RmaHeader& header, Bytes payload, const Slice& into,
                     CompletionCounter* counter);
  void expect_reply(Channel& channel, const Slice& into, CompletionCounter* counter);
  void send_flush(Channel& channel, CompletionCounter* counter);
  bool start_direct(Channel& channel, Action action, MutableBytes local, std::uint64_t address,
                    const RemoteKey& key, CompletionCounter* counter);
  bool is_likely_to_answer(const Channel& channel) const;
  bool try_quick_get(Channel& channel, MutableBytes into, std::uint64_t address);
  void note_write(Channel& channel, bool asks_for_ack);
  void confirm_writes(Channel& channel);
  void keep_error(Channel& channel, const Error& error);
  void begin(PendingOperation& operation);
  void finish(PendingOperation& operation, const Error* error);
  void finish_reply(Channel& channel, const Error* error);
  void describe(WaitRecord& record) const override;

  const Team& team_;
  std::unordered_map<int, Channel> channels_;
  List<PendingOperation, OriginEngine> operations_;
  List<Channel, Channel> unconfirmed_;
  List<Channel, Error> failed_;  // those with an error to report
  std::uint64_t last_serial_ = 0;
  Size operation_count_ = 0;
  Size copied_bytes_ = 0;  // of replies that targets may have to queue as copies
  unsigned calls_ = 0;
};

}  // namespace weft::rma
