// A window: the memory that its ranks expose, and this rank's epochs and accesses on it.
//
// Ranks, counts and operations have been checked by the caller. Attributes, hints and error handlers are
// api/'s.
#pragma once

#include <unordered_map>

#include "comm/communicator.hpp"
#include "p2p/messenger.hpp"
#include "rma/accesses.hpp"
#include "rma/server.hpp"

namespace weft::rma {

class Window;

// A process's windows. It hands each its messages.
class Windows final : public Service, Pinned {
 public:
  void add(Window& window);
  void remove(Window& window);

  void on_message(Peer& from, const Header& header, Bytes payload) override;
  std::byte* receive_buffer(Peer& from, const Header& header, Size size) override;
  void on_failure(Peer& peer, const Error& why) override;

 private:
  Window* find(ContextId context);

  std::unordered_map<ContextId, Window*> all_;
  Window* recent_ = nullptr;
};

class Window : Pinned {
 public:
  // Collective. `own.base` counts only for Flavor::create.
  Window(Windows& windows, Communicator& parent, Flavor flavor, const Part& own, bool may_leave_gaps);
  ~Window();
  // Collective; no epoch may be open. The window is of no more use afterwards.
  void close();

  Flavor flavor() const { return flavor_; }
  const Part& own_part() const { return memory_.own_part(); }
  // The window's group and this process's rank in it. Its name is the window's in reports.
  Communicator& communicator() const { return *communicator_; }

  Epochs& epochs() { return epochs_; }
  Accesses& accesses() { return accesses_; }

  void attach(void* base, Size size);
  void detach(const void* base);
  // A rank's memory as loads and stores reach it from here; empty if they do not. `no_process` stands for
  // the first rank that has any.
  Part shared_part(int rank);

 private:
  friend class Windows;

  void on_message(Peer& from, const Order& order, Bytes payload);
  void check_dynamic() const;

  Windows& windows_;
  const Flavor flavor_;
  const CommunicatorRef communicator_;
  CollectiveTeam& team_;
  const SpinlockUser spinlocks_;
  WindowMemory memory_;
  Regions regions_;
  Server server_;
  Courier courier_;
  Targets targets_;
  Epochs epochs_;
  Accesses accesses_;
};

}  // namespace weft::rma
