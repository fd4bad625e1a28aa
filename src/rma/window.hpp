// A window: the memory that its ranks expose, and this rank's epochs and accesses on it.
//
// The caller has checked ranks, counts and operations. Attributes, hints and error handlers belong to api/.
#pragma once

#include <optional>
#include <unordered_map>

#include "comm/communicator.hpp"
#include "p2p/endpoint.hpp"
#include "rma/accesses.hpp"
#include "rma/target_engine.hpp"

namespace weft::rma {

class Window;

// All windows of a process. It passes each incoming message to its window.
class Windows final : public Service, NonMovable {
 public:
  void add(Window& window);
  void remove(Window& window);

  void on_message(Peer& from, const Header& raw, Bytes payload) override;
  std::byte* receive_buffer(Peer& from, const Header& raw, Size size) override;
  void on_failure(Peer& peer, const Error& why) override;

 private:
  Window* find(ContextId context);

  std::unordered_map<ContextId, Window*> all_;
  Window* recent_ = nullptr;
};

class Window : NonMovable {
 public:
  static CommunicatorRef communicator_from(Communicator& parent);
  // Collective over `comm`, which is from that function. `own.base` counts only for Flavor::create.
  Window(Windows& windows, const CommunicatorRef& comm, Flavor flavor, const Part& own, bool may_leave_gaps);
  ~Window();
  // Collective; no epoch may be open. The window is of no more use afterwards.
  void close();

  Flavor flavor() const { return memory_.flavor(); }
  const Part& own_part() const { return memory_.own_part(); }
  // The window's group and this process's rank in it. Its name is the window's in reports.
  Communicator& communicator() const { return *communicator_; }

  Epochs& epochs() { return epochs_; }
  Accesses& accesses() { return accesses_; }

  void attach(const Buffer& memory);
  void detach(const void* base);
  // For MPI_Win_shared_query: the rank's memory as it is mapped here, or empty if it is not. `no_process`
  // means the first rank that has any.
  Part shared_part(int rank);

 private:
  friend class Windows;

  void on_message(Peer& from, const RmaHeader& header, Bytes payload);
  void check_dynamic() const;

  Windows& windows_;
  const CommunicatorRef communicator_;
  CollectiveTeam& team_;
  const SpinlockUser spinlocks_;
  WindowMemory memory_;
  Regions regions_;
  TargetEngine target_engine_;
  OriginEngine origin_engine_;
  Targets targets_;
  Epochs epochs_;
  Accesses accesses_;
  std::optional<ProgressThread::Server> server_;
};

}  // namespace weft::rma
